load("//tools/build_rules:cc.bzl", "module")

package(default_visibility = ["//tools/layers:compiler_and_top"])

module(
    name = "conversion",
    deps = [
        "//compiler:host_tensor",
        "//runtime:status_macros",
    ],
)

module(
    name = "op_budget",
    deps = [
        "//dialects:limits",
        "//third_party:mlir",
    ],
)

module(
    name = "options",
    deps = [
        ":conversion",
        "//compiler:host_tensor",
        "//dialects:limits",
        "//dialects/graph:size",
        "//runtime:spelling",
        "//runtime:status_macros",
    ],
)

module(
    name = "known_values",
    deps = [
        ":options",
        "//compiler:constants",
        "//compiler:diagnostics",
        "//compiler/interpreter",
        "//dialects/graph:builder",
    ],
)

module(
    name = "size_arithmetic",
    deps = ["//compiler:constants"],
)

module(
    name = "known_sizes",
    deps = [
        ":known_values",
        ":size_arithmetic",
    ],
)

module(
    name = "forced_sizes",
    deps = [
        ":options",
        "//dialects/graph:ops",
    ],
)

module(name = "unread")
