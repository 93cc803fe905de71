# What the back ends' emitters share.

load("//tools/build_rules:cc.bzl", "module", "unit_test")

package(default_visibility = ["//tools/layers:emitters"])

module(
    name = "kernel_builder",
    srcs = ["val.cc"],
    hdrs = ["val.h"],
    visibility = [
        "//compiler/codegen:__subpackages__",
        "//tools/layers:emitters",
    ],
    deps = [
        "//compiler:host_tensor",
        "//dialects/graph:size",
        "//third_party:mlir",
    ],
)

module(
    name = "math",
    srcs = [
        "float_tools.h",
        "trigonometry.cc",
    ],
    deps = [
        ":kernel_builder",
        "//compiler:polynomial",
    ],
)

module(
    name = "arithmetic",
    deps = [
        ":math",
        "//compiler:constants",
    ],
)

module(
    name = "accumulator",
    deps = [
        ":arithmetic",
        "//compiler:combiners",
    ],
)

module(
    name = "loops",
    deps = [":kernel_builder"],
)

module(
    name = "sort_records",
    deps = [
        ":arithmetic",
        ":loops",
        "//compiler:sort_order",
    ],
)

module(
    name = "index_emitter",
    srcs = ["partial_vectors.cc"],
    deps = [
        ":kernel_builder",
        "//compiler/indexing:index",
    ],
)

module(
    name = "taps",
    deps = [
        ":index_emitter",
        "//compiler/indexing:access",
    ],
)

module(
    name = "concat",
    deps = [
        ":index_emitter",
        "//compiler:constants",
        "//compiler/indexing:access",
    ],
)

module(
    name = "element_emitter",
    deps = [
        ":accumulator",
        ":concat",
        ":taps",
    ],
)

module(
    name = "pointer_elements",
    srcs = [
        "concat_load.cc",
        "concat_load.h",
        "open_reduction.cc",
        "open_reduction.h",
    ],
    deps = [
        ":element_emitter",
        ":loops",
        "//compiler/indexing:loop_nest",
    ],
)

module(
    name = "control_emitter",
    srcs = ["control_places.cc"],
    hdrs = ["control_places.h"],
    deps = [
        ":kernel_builder",
        "//compiler/passes",
    ],
)

module(
    name = "butterfly",
    deps = [
        ":kernel_builder",
        "//compiler:roots_of_unity",
    ],
)

module(
    name = "fft_emitter",
    deps = [
        ":butterfly",
        ":pointer_elements",
        "//compiler/indexing:fft",
    ],
)

module(
    name = "to_llvm",
    deps = ["//third_party:mlir"],
)

module(
    name = "kernel_cache",
    deps = [
        "//compiler:cache",
        "//runtime:atomic_file",
        "//third_party:mlir",
    ],
)

unit_test(
    name = "kernel_cache_test",
    deps = [":kernel_cache"],
)
