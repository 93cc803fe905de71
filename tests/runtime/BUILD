load("//tools/build_rules:cc.bzl", "unit_test")

unit_test(
    name = "c_api_test",
    data = [
        "testdata/linear_step.v1.mcx",
        "//examples:linear_step.mcx",
        "//examples:tiny_cnn.mcx",
        "//tests/conformance:artifacts",
    ],
    deps = ["//:modelc_runtime"],
)

unit_test(
    name = "cuda_cli_test",
    data = [
        "//backends/cuda/device:libcuda.so.1",
        "//examples:linear_step.mcx",
        "//examples:linear_step.mlir",
        "//tools:modelc",
    ],
    deps = ["//backends/cuda/device:driver"],
)
