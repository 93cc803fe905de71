# What the command, the Python package and the JAX plugin share. A binary that uses it also links
# //backends:devices and //backends:targets.

load("//tools/build_rules:cc.bzl", "module")

package(default_visibility = ["//tools/layers:top"])

module(
    name = "options",
    deps = [
        "//compiler:variants",
        "//runtime:cpus",
        "//runtime:spelling",
    ],
)

module(
    name = "printable",
    deps = [
        "//third_party:abseil",
        "//third_party:llvm",
    ],
)

module(
    name = "files_read",
    deps = [
        ":options",
        "//runtime:atomic_file",
    ],
)

module(
    name = "source",
    deps = [
        ":files_read",
        "//compiler:file_kinds",
        "//compiler:mapped_file",
        "//compiler:text_encoding",
        "//compiler/frontend/onnx:external_data",
        "//dialects/stablehlo:dialects",
        "//runtime/artifact",
    ],
)

module(
    name = "compilation",
    deps = [
        ":source",
        "//compiler",
    ],
)

module(
    name = "compile",
    deps = [
        ":compilation",
        ":printable",
        "//compiler:cache",
        "//dialects/graph:size_text",
        "//runtime:fork_delay",
        "//runtime:host_device",
        "//runtime/weights:replace",
    ],
)

module(
    name = "memory",
    deps = [
        "//runtime:model",
    ],
)

module(
    name = "shared_pools",
    visibility = ["//visibility:private"],
    deps = [
        "//runtime:fork_delay",
        "//runtime:host_device",
        "//runtime:thread_pool",
    ],
)

module(
    name = "shared_weights",
    visibility = ["//visibility:private"],
    deps = [
        ":memory",
        "//compiler:cache",
        "//runtime:context",
        "//runtime:fork_delay",
    ],
)

module(
    name = "shapes",
    deps = [
        ":options",
        "//runtime/artifact",
    ],
)

module(
    name = "instance",
    deps = [
        ":memory",
        ":shapes",
        "//compiler:host_tensor",
        "//runtime:ensemble",
        "//runtime:liveness",
    ],
)

module(
    name = "executable",
    deps = [
        ":files_read",
        ":instance",
        ":shared_pools",
        ":shared_weights",
    ],
)

module(
    name = "runner",
    deps = [
        ":instance",
        ":options",
        "//compiler:host_tensor",
    ],
)

module(
    name = "profile",
    deps = [
        ":files_read",
        ":runner",
        "//api/profiling:report",
        "//api/profiling:trace",
    ],
)
