# What `modelc profile` prints and writes.

load("//tools/build_rules:cc.bzl", "module")

package(default_visibility = [
    "//python:__subpackages__",
    "//tools/cli:__pkg__",
])

module(
    name = "summary",
    deps = [
        ":roofs",
        "//runtime:liveness",
        "//runtime:profiler",
        "//third_party:abseil",
        "//tools/cli:printable",
    ],
)

module(
    name = "table",
    deps = [":summary"],
)

module(
    name = "trace",
    deps = [
        ":summary",
        "//third_party:llvm",
    ],
)

module(
    name = "roofs",
    deps = [
        "//runtime:mapping",
        "//runtime:thread_pool",
        "//runtime/artifact:format",
    ],
)

module(
    name = "report",
    copts = [
        "--embed-dir=.",
        "-Wno-c23-extensions",
    ],
    textual_hdrs = glob(["page/*"]),
    deps = [
        ":summary",
        "//third_party:llvm",
    ],
)
