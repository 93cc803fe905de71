load("//tools/build_rules:cc.bzl", "module", "unit_test")

package(default_visibility = ["//tools/layers:all_but_dialects"])

module(
    name = "safetensors",
    deps = ["//runtime:tensor_spec"],
)

module(
    name = "packing",
    deps = [
        "//runtime:mapping",
        "//runtime:small_float",
        "//runtime/artifact:format",
    ],
)

module(
    name = "replace",
    visibility = ["//tools/layers:run_time"],
    deps = [
        ":packing",
        ":safetensors",
        "//runtime:host_device",
        "//runtime/artifact",
    ],
)

unit_test(
    name = "weights_test",
    deps = [
        ":packing",
        ":safetensors",
    ],
)
