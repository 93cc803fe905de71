load("//tools/build_rules:cc.bzl", "module", "unit_test")

package(default_visibility = ["//tools/layers:compiler_and_top"])

module(
    name = "passes",
    srcs = [
        "align_depths.cc",
        "arrange_reductions.cc",
        "assign_buffers.cc",
        "assign_buffers.h",
        "assign_layouts.cc",
        "bundle_launches.cc",
        "choose_schedules.cc",
        "compensate_scatters.cc",
        "control/control_plan.cc",
        "control/count_loops.cc",
        "control/guard_turns.cc",
        "control/hoist_invariants.cc",
        "control/hoist_requires.cc",
        "control/merge_loops.cc",
        "control/ports.cc",
        "control/ports.h",
        "control/prepare_small_loops.cc",
        "control/progressions.cc",
        "control/progressions.h",
        "control/recompute_residuals.cc",
        "control/small_loops.cc",
        "control/take_parts.cc",
        "control/thread_branches.cc",
        "expand_ffts.cc",
        "expand_thin_dots.cc",
        "fuse.cc",
        "fuse_attention.cc",
        "merge_fusions.cc",
        "merge_softmax_passes.cc",
        "narrow_integers.cc",
        "overlap_collectives.cc",
        "rematerialize.cc",
        "rewrite_filter_gradients.cc",
        "round_operands.cc",
        "scatter_integers.cc",
        "schedule.cc",
        "select_one_hots.cc",
        "share_kernels.cc",
        "shrink_to_slices.cc",
        "sibling_reductions.cc",
        "sibling_reductions.h",
        "simplify.cc",
        "split_concats.cc",
        "split_concats.h",
        "split_scatters.cc",
        "spread_gathers.cc",
        "use_winograd.cc",
    ],
    hdrs = [
        "control/control_plan.h",
        "control/small_loops.h",
    ],
    visibility = ["//tools/layers:above_dialects"],
    deps = [
        ":dependences",
        ":estimates",
        ":fusion_groups",
        ":fusion_operands",
        ":kernel_limits",
        ":open_sizes",
        ":recomputation",
        ":rewrites",
        ":storage",
        ":windows",
        "//compiler:bounded_results",
        "//compiler:chooser",
        "//compiler:combiners",
        "//compiler:constants",
        "//compiler:sharding",
        "//compiler:target",
        "//compiler:weights",
        "//compiler/expand:expr",
        "//compiler/expand:fft_expansion",
        "//compiler/indexing:loop_nest",
        "//compiler/indexing:scatter_runs",
        "//compiler/indexing:summary",
        "//compiler/passes/attention:rewrite",
        "//compiler/passes/merging:joining",
        "//dialects:limits",
    ],
)

module(
    name = "select_last_ranks",
    visibility = ["//tools/layers:above_dialects"],
    deps = [
        ":windows",
        "//compiler:pass",
        "//dialects/graph:builder",
    ],
)

module(
    name = "expand_solvers",
    visibility = ["//tools/layers:above_dialects"],
    deps = [
        ":passes",
        "//compiler/expand/solvers:expansion",
    ],
)

module(
    name = "block_order",
    visibility = ["//compiler/passes:__subpackages__"],
    deps = ["//dialects/graph:ops"],
)

unit_test(
    name = "block_order_test",
    deps = [":block_order"],
)

module(
    name = "open_sizes",
    visibility = ["//compiler/passes:__subpackages__"],
    deps = ["//dialects/graph:builder"],
)

module(
    name = "kernel_limits",
    visibility = ["//compiler/passes:__subpackages__"],
)

module(
    name = "fusion_operands",
    visibility = ["//compiler/passes:__subpackages__"],
    deps = ["//third_party:mlir"],
)

module(
    name = "rewrites",
    srcs = [
        "algebra.cc",
        "contraction_rewrites.cc",
        "fold_constants.cc",
    ],
    visibility = ["//visibility:private"],
    deps = [
        "//compiler:constants",
        "//compiler:named_weights",
        "//compiler/indexing:access",
        "//compiler/indexing:accuracy",
        "//compiler/interpreter",
        "//dialects/graph:builder",
    ],
)

module(
    name = "fusion_cost",
    visibility = ["//visibility:private"],
    deps = [
        ":estimates",
        "//compiler:constants",
        "//compiler:target",
        "//compiler/indexing:loop_nest",
    ],
)

module(
    name = "fusion_groups",
    visibility = ["//visibility:private"],
    deps = [
        ":fusion_cost",
        ":kernel_limits",
        ":open_sizes",
        ":storage",
        "//compiler:combiners",
        "//compiler/indexing:fft",
        "//compiler/indexing:summary",
        "//dialects:assertion",
    ],
)

module(
    name = "estimates",
    implementation_deps = ["//dialects/graph:solvers"],
    visibility = ["//compiler/passes:__subpackages__"],
    deps = [
        "//compiler:target",
        "//compiler/indexing:loop_nest",
    ],
)

module(
    name = "windows",
    visibility = ["//visibility:private"],
    deps = ["//dialects/graph:ops"],
)

module(
    name = "storage",
    visibility = ["//compiler/passes:__subpackages__"],
    deps = [
        ":arena",
        "//compiler/indexing:access",
        "//dialects:assertion",
        "//runtime/artifact:format",
    ],
)

module(
    name = "arena",
    visibility = ["//visibility:private"],
)

unit_test(
    name = "arena_test",
    deps = [":arena"],
)

module(
    name = "dependences",
    visibility = ["//visibility:private"],
    deps = [":storage"],
)

module(
    name = "recomputation",
    visibility = ["//visibility:private"],
    deps = [
        ":estimates",
        ":lifetimes",
    ],
)

module(
    name = "lifetimes",
    visibility = ["//visibility:private"],
    deps = [
        ":range_maximum",
        ":storage",
    ],
)

module(
    name = "range_maximum",
    visibility = ["//visibility:private"],
)

unit_test(
    name = "range_maximum_test",
    deps = [":range_maximum"],
)
