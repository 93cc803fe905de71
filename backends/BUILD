# The only places that list the back ends.

load("//tools/build_rules:cc.bzl", "module")

package(default_visibility = [
    "//:__pkg__",
    "//backends/cuda/device:__pkg__",
    "//distribution:__pkg__",
    "//python:__subpackages__",
    "//tests:__subpackages__",
    "//tools:__subpackages__",
])

module(
    name = "devices",
    deps = [
        "//backends/cpu/device:cpu_device",
        "//backends/cuda/device:cuda_device",
        "//backends/tpu/device:tpu_device",
        "//runtime:device",
    ],
    alwayslink = True,
)

module(
    name = "targets",
    visibility = ["//tools/layers:top"],
    deps = [
        "//backends/cpu/codegen:cpu_target",
        "//backends/cuda/codegen:cuda_target",
        "//backends/cuda/device:native_arch",
        "//backends/tpu/codegen:tpu_target",
        "//compiler:target",
    ],
    alwayslink = True,
)
