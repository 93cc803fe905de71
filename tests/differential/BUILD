load("//tools/build_rules:cc.bzl", "module", "unit_test")

package(default_testonly = True)

module(
    name = "harness",
    deps = [
        ":guard_pages",
        ":qemu",
        "//api:runner",
        "//backends:devices",
        "//compiler",
        "//dialects/graph:builder",
        "//dialects/graph:size_checks",
        "//dialects/graph:size_text",
    ],
)

module(
    name = "guard_pages",
    visibility = ["//tests/aarch64:__pkg__"],
    deps = [
        "//backends/cpu:abi",
        "//backends/cpu/device:elf_image",
        "//runtime:context",
        "//runtime:host_device",
    ],
)

unit_test(
    name = "guard_pages_test",
    data = ["//examples:tiny_cnn.mcx"],
    deps = [
        ":guard_pages",
        "//backends:devices",
        "//runtime/artifact:writer",
    ],
)

module(
    name = "qemu",
    deps = [
        "//compiler:host_tensor",
        "//third_party:abseil",
        "//third_party:gtest",
        "//third_party:llvm",
    ],
)

module(
    name = "processors",
    deps = [
        "//backends/cpu:host_features",
        "//backends/cpu/codegen:cpu_target",
    ],
)

module(
    name = "every_target",
    deps = [
        ":processors",
        "//backends/cuda/codegen:cuda_target",
        "//backends/tpu/codegen:tpu_target",
        "//third_party:gtest",
    ],
)

module(
    name = "assembly",
    deps = [
        ":harness",
        "//backends:targets",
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
    name = "random_contraction",
    deps = [
        ":random_tensors",
        "//dialects/graph:builder",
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
    name = "open_graphs_test",
    size = "large",
    deps = [
        ":every_target",
        ":expectations",
        ":random_graph",
        ":random_tensors",
    ],
)

unit_test(
    name = "same_bits_test",
    size = "medium",
    deps = [
        ":every_target",
        ":expectations",
        ":random_tensors",
    ],
)

unit_test(
    name = "schedules_test",
    deps = [
        ":every_target",
        ":expectations",
        ":random_tensors",
    ],
)

unit_test(
    name = "spared_work_test",
    size = "medium",
    deps = [
        ":every_target",
        ":expectations",
        ":random_tensors",
        "//compiler/passes",
    ],
)

unit_test(
    name = "ordering_test",
    size = "medium",
    deps = [
        ":every_target",
        ":expectations",
        ":random_tensors",
        "//backends/cuda/device:emulated_driver",
        "//compiler:sort_order",
    ],
)

unit_test(
    name = "recomputed_test",
    size = "medium",
    deps = [
        ":expectations",
        ":processors",
        ":random_tensors",
        "//compiler/passes",
    ],
)

unit_test(
    name = "attention_test",
    size = "medium",
    deps = [
        ":expectations",
        ":random_tensors",
        "//backends:targets",
        "//backends/cuda/codegen:cuda_target",
        "//backends/cuda/device:emulated_driver",
    ],
)

unit_test(
    name = "fft_test",
    size = "medium",
    deps = [
        ":every_target",
        ":expectations",
        ":random_tensors",
        "//backends/cuda/device:emulated_driver",
        "//compiler/expand:fft",
    ],
)

unit_test(
    name = "open_loops_test",
    size = "medium",
    deps = [
        ":every_target",
        ":expectations",
        ":random_tensors",
        "//compiler/expand:fft",
        "//compiler/expand/solvers",
    ],
)

unit_test(
    name = "merged_test",
    size = "medium",
    deps = [
        ":expectations",
        ":random_tensors",
        "//backends:targets",
        "//backends/cuda/codegen:cuda_target",
    ],
)

unit_test(
    name = "cuda_open_sizes_test",
    size = "medium",
    deps = [
        ":expectations",
        ":random_tensors",
        "//backends/cuda/codegen:cuda_target",
        "//backends/cuda/device:emulated_driver",
        "//compiler/expand:fft",
        "//compiler/expand/solvers",
    ],
)

unit_test(
    name = "split_product_test",
    size = "medium",
    deps = [
        ":expectations",
        ":random_tensors",
        "//backends/cuda/codegen:cuda_target",
    ],
)

unit_test(
    name = "tma_test",
    size = "medium",
    deps = [
        ":expectations",
        ":random_tensors",
        "//backends/cuda/codegen:cuda_target",
    ],
)

unit_test(
    name = "solvers_test",
    size = "large",
    tags = ["slow"],
    deps = [
        ":every_target",
        ":expectations",
        "//compiler/expand/solvers",
    ],
)

unit_test(
    name = "long_sums_test",
    size = "large",
    deps = [
        ":every_target",
        ":expectations",
        ":random_tensors",
    ],
)

unit_test(
    name = "tpu_test",
    size = "large",
    tags = ["slow"],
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
    tags = ["slow"],
    deps = [
        ":expectations",
        ":large_graphs",
        ":random_graph",
        "//backends/cuda/codegen:cuda_target",
        "//backends/cuda/device:emulated_driver",
    ],
)

unit_test(
    name = "candidates_test",
    size = "medium",
    tags = ["slow"],
    deps = [
        ":expectations",
        ":random_tensors",
        "//backends/cuda/codegen:cuda_target",
        "//compiler:schedule_search",
    ],
)

unit_test(
    name = "integer_test",
    size = "medium",
    data = ["//tests/aarch64"],
    deps = [
        ":expectations",
        ":processors",
        ":random_contraction",
        "//backends:targets",
    ],
)

unit_test(
    name = "bf16_test",
    size = "large",
    data = ["//tests/aarch64"],
    tags = ["slow"],
    deps = [
        ":assembly",
        ":expectations",
        ":processors",
        ":random_contraction",
        ":random_graph",
    ],
)

unit_test(
    name = "aarch64_test",
    size = "large",
    data = ["//tests/aarch64"],
    tags = ["slow"],
    deps = [
        ":assembly",
        ":expectations",
        ":processors",
        ":random_graph",
    ],
)

unit_test(
    name = "cpu_shapes_test",
    size = "large",
    data = ["//tests/aarch64"],
    tags = ["slow"],
    deps = [
        ":expectations",
        ":processors",
        ":random_tensors",
    ],
)

unit_test(
    name = "open_passes_test",
    deps = [
        ":every_target",
        ":expectations",
        ":random_tensors",
    ],
)

unit_test(
    name = "open_products_test",
    size = "medium",
    deps = [
        ":expectations",
        ":processors",
        ":random_tensors",
    ],
)

unit_test(
    name = "cpu_kernels_test",
    size = "large",
    data = ["//tests/aarch64"],
    tags = ["slow"],
    deps = [
        ":expectations",
        ":large_graphs",
        ":processors",
        ":random_tensors",
    ],
)
