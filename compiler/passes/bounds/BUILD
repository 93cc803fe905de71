load("//tools/build_rules:cc.bzl", "module")

module(
    name = "pad_to_bounds",
    visibility = ["//tools/layers:above_dialects"],
    deps = [
        ":padded_ops",
        "//compiler:bounded_results",
        "//compiler/passes",
    ],
)

module(
    name = "padded_ops",
    deps = [
        ":padded_builder",
        "//compiler:diagnostics",
    ],
)

module(
    name = "padded_builder",
    deps = ["//compiler/expand:expr"],
)
