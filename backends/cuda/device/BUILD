load("@rules_cc//cc:defs.bzl", "cc_binary")
load("//tools/build_rules:cc.bzl", "module", "unit_test")

package(default_visibility = ["//tests:__subpackages__"])

module(
    name = "cuda_device",
    visibility = [
        "//backends:__pkg__",
        "//python/native:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        ":cuda_queue",
        ":emulated_driver",
        ":native_arch",
        ":tensor_maps",
        "//runtime:text",
    ],
)

module(
    name = "cuda_queue",
    deps = [
        ":kernels",
        ":launcher",
    ],
)

module(
    name = "kernels",
    deps = [
        ":batch",
        ":gpu",
        "//backends/cuda:abi",
        "//runtime:text",
        "//runtime:thread_pool",
    ],
)

module(
    name = "launcher",
    deps = [
        ":batch",
        ":tensor_maps",
    ],
)

module(
    name = "batch",
    deps = [":driver"],
)

module(
    name = "tensor_maps",
    deps = [":gpu"],
)

module(
    name = "native_arch",
    visibility = ["//backends:__pkg__"],
    deps = [":driver"],
)

module(
    name = "gpu",
    deps = [
        ":driver",
        "//runtime:device",
        "//runtime:text",
    ],
)

module(
    name = "driver",
    deps = [
        "//backends/cuda:abi",
        "//runtime:fork",
        "//runtime:status_macros",
        "//runtime:text",
    ],
)

module(
    name = "emulated_driver",
    srcs = [
        "emulated_state.h",
        "emulated_tensor_map.cc",
        "emulated_tensor_map.h",
        "emulated_work.cc",
        "emulated_work.h",
    ],
    deps = [
        ":driver",
        "//backends/cuda/emulator",
        "//runtime:host_device",
        "//runtime:text",
    ],
)

module(
    name = "test_artifact",
    testonly = True,
    deps = [
        "//backends/cuda:abi",
        "//runtime:test_manifest",
        "//runtime/artifact",
        "//runtime/artifact:writer",
    ],
)

cc_binary(
    name = "libcuda.so.1",
    testonly = True,
    srcs = ["mock_libcuda.cc"],
    linkopts = ["-Wl,-soname,libcuda.so.1"],
    linkshared = True,
    deps = [":emulated_driver"],
)

unit_test(
    name = "cuda_device_test",
    deps = [
        ":launcher",
        ":test_artifact",
        "//backends:devices",
        "//runtime:context",
    ],
)

unit_test(
    name = "driver_test",
    data = [":libcuda.so.1"],
    deps = [
        ":native_arch",
        ":test_artifact",
        "//backends:devices",
        "//runtime:context",
    ],
)

unit_test(
    name = "driver_header_test",
    copts = ["-idirafter/usr/local/cuda/include"],
    deps = [":driver"],
)

unit_test(
    name = "emulated_driver_test",
    deps = [
        ":emulated_driver",
        ":gpu",
        ":test_artifact",
    ],
)

unit_test(
    name = "tensor_maps_test",
    deps = [
        ":launcher",
        ":test_artifact",
        "//backends:devices",
        "//runtime:context",
    ],
)
