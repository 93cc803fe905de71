load("//tools/build_rules:cc.bzl", "module")

module(
    name = "cpu_target",
    implementation_deps = ["//compiler/passes:expand_solvers"],
    visibility = [
        "//backends:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        ":arrange_sums",
        ":control_emitter",
        ":description",
        ":dot_products",
        ":kernel",
        ":layouts",
        ":machine_code",
        ":split_windows",
        "//backends/cpu:abi",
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
    deps = [
        "//backends/cpu:host_features",
        "//runtime:status_macros",
        "//third_party:llvm",
    ],
)

module(
    name = "layouts",
    deps = [
        ":attention_tiling",
        ":contraction_layouts",
        ":description",
        "//compiler:target",
        "//compiler/indexing:access",
    ],
)

module(
    name = "arrange_sums",
    deps = [
        ":contraction_layouts",
        ":description",
        "//compiler:target",
        "//compiler/indexing:access",
        "//compiler/passes",
        "//dialects/graph:builder",
    ],
)

module(
    name = "split_windows",
    deps = [
        "//compiler:pass",
        "//dialects/graph:builder",
    ],
)

module(
    name = "contraction_layouts",
    deps = [
        ":description",
        "//compiler:target",
        "//compiler/codegen:arithmetic",
        "//compiler/indexing:contraction",
    ],
)

module(
    name = "kernel",
    srcs = [
        "attention_emitter.cc",
        "attention_gradient_emitter.cc",
        "column_emitter.cc",
        "contraction_emitter.cc",
        "depthwise_emitter.cc",
        "few_queries.cc",
        "few_queries.h",
        "fft_emitter.cc",
        "fft_prefetcher.cc",
        "fft_prefetcher.h",
        "lane_masks.cc",
        "lane_masks.h",
        "loop_emitter.cc",
        "merge_sort.cc",
        "network_sort.cc",
        "query_block.cc",
        "query_block.h",
        "radix_sort.cc",
        "scan_emitter.cc",
        "scatter_emitter.cc",
        "selection.cc",
        "solver_emitter.cc",
        "sort_emitter.cc",
        "sort_rows.h",
        "tiles_emitter.cc",
        "transpose_emitter.cc",
    ],
    implementation_deps = ["//compiler/codegen/solvers"],
    deps = [
        ":attention_tiling",
        ":block_length",
        ":blocks",
        ":description",
        ":dot_products",
        ":elements",
        ":schedule",
        ":size_arguments",
        ":tiling",
        ":vectors",
        "//compiler:target",
        "//compiler/codegen:fft_emitter",
        "//compiler/codegen:pointer_elements",
        "//dialects:assertion",
        "//dialects/plan:ops",
        "//runtime:device",
    ],
)

module(
    name = "size_arguments",
    deps = [
        "//compiler/codegen:kernel_builder",
        "//dialects/plan:ops",
    ],
)

module(
    name = "schedule",
    srcs = [
        "fft_schedule.cc",
        "sort_schedule.cc",
    ],
    hdrs = [
        "fft_schedule.h",
        "sort_schedule.h",
    ],
    implementation_deps = ["//dialects/graph:solvers"],
    deps = [
        ":attention_tiling",
        ":blocks",
        ":description",
        ":loop_schedule",
        ":tiling",
        "//backends/cpu:abi",
        "//compiler:chooser",
        "//compiler:near_choice",
        "//compiler/codegen:sort_records",
        "//compiler/indexing:fft",
        "//compiler/indexing:scatter_runs",
        "//dialects/plan:ops",
    ],
)

module(
    name = "loop_schedule",
    deps = [
        ":blocks",
        ":description",
        "//backends/cpu:abi",
        "//compiler:chooser",
        "//compiler/codegen:accumulator",
        "//compiler/indexing:loop_nest",
        "//compiler/indexing:sole_reduction",
    ],
)

module(
    name = "dot_products",
    deps = [
        ":description",
        ":vectors",
        "//compiler:pass",
        "//compiler/codegen:arithmetic",
        "//compiler/indexing:contraction",
    ],
)

module(
    name = "tiling",
    deps = [
        ":description",
        "//backends/cpu:abi",
        "//compiler:chooser",
        "//compiler:combiners",
        "//compiler/codegen:arithmetic",
        "//compiler/indexing:contraction",
        "//compiler/indexing:loop_nest",
        "//dialects:assertion",
    ],
)

module(
    name = "lld_in_memory",
    linkopts = [
        "-Wl,--wrap=_ZN4llvm12MemoryBuffer7getFileERKNS_5TwineEbbbSt8optionalINS_5AlignEE",
        "-Wl,--wrap=_ZN4llvm16FileOutputBuffer6createENS_9StringRefEmj",
    ],
    deps = ["//third_party:lld"],
    alwayslink = True,
)

module(
    name = "machine_code",
    srcs = [
        "odd_vectors.cc",
        "odd_vectors.h",
        "select_fence.cc",
        "select_fence.h",
    ],
    deps = [
        ":description",
        ":lld_in_memory",
        "//compiler:out_of_memory",
        "//compiler:target",
        "//compiler/codegen:kernel_cache",
        "//compiler/codegen:to_llvm",
        "//third_party:llvm_aarch64",
        "//third_party:llvm_x86",
    ],
)

module(
    name = "attention_tiling",
    deps = [
        ":description",
        "//backends/cpu:abi",
        "//compiler:chooser",
        "//compiler/indexing:attention",
    ],
)

module(
    name = "block_length",
    deps = [
        ":blocks",
        "//compiler/codegen:index_emitter",
        "//dialects:assertion",
    ],
)

module(
    name = "blocks",
    deps = ["//compiler/codegen:index_emitter"],
)

module(
    name = "elements",
    deps = [
        ":blocks",
        ":loop_schedule",
        ":narrow_rows",
        ":vectors",
        "//compiler/codegen:pointer_elements",
    ],
)

module(
    name = "narrow_rows",
    deps = [
        "//compiler/codegen:accumulator",
        "//compiler/codegen:element_emitter",
        "//compiler/indexing:loop_nest",
    ],
)

module(
    name = "vectors",
    deps = [
        ":description",
        "//compiler/codegen:index_emitter",
        "//dialects:assertion",
    ],
)
