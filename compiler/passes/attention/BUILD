load("//tools/build_rules:cc.bzl", "module")

# What graph-fuse-attention is made of.
module(
    name = "rewrite",
    srcs = [
        "forward_match.cc",
        "labels.cc",
        "masks.cc",
        "monomial.cc",
        "regions.cc",
        "regions.h",
        "uses_match.cc",
    ],
    hdrs = [
        "forward_match.h",
        "labels.h",
        "masks.h",
        "monomial.h",
        "uses_match.h",
    ],
    visibility = ["//compiler/passes:__pkg__"],
    deps = [
        "//compiler:constants",
        "//compiler/indexing:access",
        "//compiler/indexing:accuracy",
        "//compiler/indexing:attention",
        "//compiler/passes:block_order",
        "//compiler/passes:open_sizes",
        "//dialects/graph:builder",
    ],
)
