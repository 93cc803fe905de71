load("//tools/build_rules:cc.bzl", "module", "unit_test")

package(default_visibility = ["//tools/layers:above_dialects"])

module(
    name = "index",
    deps = ["//dialects/graph:size"],
)

module(
    name = "attention",
    deps = [
        ":index",
        "//dialects/graph:ops",
    ],
)

module(
    name = "access",
    deps = [
        ":attention",
        ":index",
        "//compiler:constants",
        "//dialects/graph:ops",
    ],
)

module(
    name = "accuracy",
    deps = [":access"],
)

module(
    name = "contraction",
    deps = [":access"],
)

module(
    name = "loop_nest",
    deps = [":access"],
)

module(
    name = "scatter_runs",
    deps = [":loop_nest"],
)

module(
    name = "fft",
    deps = [
        ":loop_nest",
        "//compiler/expand:fft_limits",
    ],
)

module(
    name = "summary",
    deps = [":contraction"],
)

unit_test(
    name = "index_test",
    deps = [":index"],
)

module(
    name = "sole_reduction",
    deps = [":access"],
)
