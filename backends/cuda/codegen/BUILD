load("//tools/build_rules:cc.bzl", "module")

module(
    name = "cuda_target",
    implementation_deps = ["//compiler/passes:expand_solvers"],
    visibility = [
        "//backends:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        ":control_emitter",
        ":kernel",
        ":layouts",
        ":ptx",
        ":tf32_operands",
        "//compiler:diagnostics",
        "//compiler:target",
        "//compiler/passes",
        "//compiler/passes:select_last_ranks",
        "//runtime/artifact:format",
    ],
)

module(
    name = "control_emitter",
    deps = [
        ":kernel",
        "//compiler/codegen:control_emitter",
    ],
)

module(
    name = "description",
    deps = ["//third_party:abseil"],
)

module(
    name = "open_sizes",
    deps = ["//dialects/graph:size"],
)

module(
    name = "layouts",
    deps = [
        "//backends/cuda:abi",
        "//compiler:target",
        "//compiler/indexing:access",
    ],
)

module(
    name = "tf32_operands",
    deps = [
        "//compiler:pass",
        "//compiler/indexing:accuracy",
    ],
)

module(
    name = "builder",
    deps = [
        "//backends/cuda:abi",
        "//compiler/codegen:kernel_builder",
        "//dialects/graph:ops",
        "//third_party:llvm_nvptx",
    ],
)

module(
    name = "atomics",
    deps = [
        "//compiler:constants",
        "//compiler/codegen:kernel_builder",
    ],
)

module(
    name = "units",
    deps = [
        ":description",
        "//compiler:chooser",
        "//compiler/codegen:arithmetic",
        "//compiler/indexing:accuracy",
    ],
)

module(
    name = "boxes",
    deps = [
        ":units",
        "//backends/cuda:abi",
        "//compiler:chooser",
        "//compiler:constants",
        "//compiler/indexing:access",
    ],
)

module(
    name = "gemm",
    deps = [
        ":boxes",
        ":open_sizes",
        ":units",
        "//compiler:combiners",
        "//compiler:constants",
        "//compiler/indexing:contraction",
        "//compiler/indexing:loop_nest",
        "//dialects:assertion",
    ],
)

module(
    name = "attention_tiling",
    deps = [
        ":boxes",
        ":open_sizes",
        ":units",
        "//backends/cuda:abi",
        "//compiler:constants",
        "//compiler/indexing:attention",
    ],
)

module(
    name = "loop_schedule",
    deps = [
        ":description",
        ":open_sizes",
        "//backends/cuda:abi",
        "//compiler:chooser",
        "//compiler:combiners",
        "//compiler:constants",
        "//compiler/indexing:loop_nest",
        "//compiler/indexing:sole_reduction",
    ],
)

module(
    name = "schedule",
    srcs = [
        "fft_schedule.cc",
        "ordering_schedules.cc",
    ],
    hdrs = [
        "fft_schedule.h",
        "ordering_schedules.h",
    ],
    implementation_deps = ["//dialects/graph:solvers"],
    deps = [
        ":atomics",
        ":attention_tiling",
        ":description",
        ":gemm",
        ":loop_schedule",
        ":open_sizes",
        "//backends/cuda:abi",
        "//compiler:chooser",
        "//compiler:near_choice",
        "//compiler/codegen:sort_records",
        "//compiler/indexing:fft",
        "//compiler/indexing:scatter_runs",
        "//dialects/plan:ops",
    ],
)

# The emitters, and what they share.
module(
    name = "kernel",
    srcs = [
        "attention_block.cc",
        "attention_block.h",
        "attention_emitter.cc",
        "attention_gradient_emitter.cc",
        "bundle_emitter.cc",
        "contraction_emitter.cc",
        "counting_indices.h",
        "fft_emitter.cc",
        "gemm_epilogue.cc",
        "gemm_epilogue.h",
        "line_scan.cc",
        "line_scan.h",
        "loop_emitter.cc",
        "network_sort.cc",
        "pipeline.cc",
        "pipeline.h",
        "radix_sort.cc",
        "row_sort.h",
        "scan_emitter.cc",
        "scatter_emitter.cc",
        "scratch.h",
        "segment_emitter.cc",
        "segment_emitter.h",
        "shared_tile.cc",
        "shared_tile.h",
        "solver_emitter.cc",
        "sort_emitter.cc",
        "split_product.cc",
        "strip_emitter.cc",
        "strip_emitter.h",
        "team.cc",
        "team.h",
        "thread_product.cc",
        "tile_product.cc",
        "tile_product.h",
        "tiled_gemm.cc",
        "tiled_gemm.h",
        "tma_pipeline.cc",
        "tma_pipeline.h",
        "transpose_emitter.cc",
        "warp_group_product.cc",
        "warp_product.cc",
    ],
    implementation_deps = ["//compiler/codegen/solvers"],
    deps = [
        ":boxes",
        ":builder",
        ":description",
        ":gemm",
        ":open_sizes",
        ":schedule",
        ":units",
        "//compiler/codegen:fft_emitter",
        "//compiler/codegen:pointer_elements",
        "//compiler/indexing:contraction",
        "//compiler/indexing:summary",
        "//dialects:assertion",
        "//dialects/plan:ops",
        "//runtime:device",
    ],
)

module(
    name = "ptx",
    deps = [
        ":description",
        "//compiler/codegen:kernel_cache",
        "//compiler/codegen:to_llvm",
        "//third_party:llvm_nvptx",
    ],
)
