load("//tools/build_rules:cc.bzl", "module", "unit_test")

package(default_testonly = True)

module(
    name = "harness",
    deps = [
        "//backends:devices",
        "//compiler",
        "//dialects/graph:builder",
        "//tools/cli:runner",
    ],
)

module(
    name = "expectations",
    deps = [
        ":harness",
        "//compiler/interpreter",
        "//third_party:gtest",
    ],
)

module(
    name = "random_graph",
    deps = [
        ":harness",
        ":random_tensors",
    ],
)

module(
    name = "large_graphs",
    deps = [
        ":harness",
        ":random_tensors",
    ],
)

module(
    name = "random_tensors",
    deps = ["//compiler/interpreter"],
)

unit_test(
    name = "differential_test",
    size = "large",
    srcs = ["math_test.cc"],
    deps = [
        ":expectations",
        ":random_graph",
        "//backends/cpu/codegen:cpu_target",
    ],
)

unit_test(
    name = "tpu_test",
    size = "large",
    deps = [
        ":expectations",
        ":large_graphs",
        ":random_graph",
        "//backends/tpu/codegen:tpu_target",
    ],
)

unit_test(
    name = "cuda_test",
    size = "large",
    deps = [
        ":expectations",
        ":large_graphs",
        ":random_graph",
        "//backends/cuda/codegen:cuda_target",
        "//backends/cuda/device:emulated_driver",
    ],
)

unit_test(
    name = "integer_test",
    size = "medium",
    deps = [
        ":expectations",
        ":random_tensors",
        "//backends:targets",
        "//backends/cpu:host_features",
        "//backends/cpu/codegen:cpu_target",
    ],
)
