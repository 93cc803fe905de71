load("//tools/build_rules:cc.bzl", "module")

# What graph-merge-fusions is made of.
module(
    name = "joining",
    srcs = [
        "draft.cc",
        "draft.h",
        "neighbours.cc",
        "recomputing.cc",
    ],
    hdrs = [
        "neighbours.h",
        "recomputing.h",
    ],
    visibility = ["//compiler/passes:__pkg__"],
    deps = [
        "//compiler:target",
        "//compiler/indexing:loop_nest",
        "//compiler/indexing:summary",
        "//compiler/passes:block_order",
        "//compiler/passes:estimates",
        "//compiler/passes:kernel_limits",
        "//compiler/passes:open_sizes",
        "//compiler/passes:storage",
    ],
)
