# The forms of a profile: a table, a report and a trace.

load("//tools/build_rules:cc.bzl", "module")

package(default_visibility = ["//tools/layers:top"])

module(
    name = "summary",
    deps = [
        ":roofs",
        "//api:printable",
        "//runtime:liveness",
        "//runtime:profiler",
        "//third_party:abseil",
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
