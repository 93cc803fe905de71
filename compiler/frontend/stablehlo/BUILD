load("//tools/build_rules:cc.bzl", "module")

module(
    name = "importer",
    visibility = ["//tools/layers:compiler_and_top"],
    deps = [":translator"],
)

module(
    name = "outline",
    visibility = ["//tools/layers:compiler_and_top"],
    deps = [
        ":translator",
        "//compiler:cache",
    ],
)

module(
    name = "translator",
    srcs = [
        "accuracy.cc",
        "accuracy.h",
        "collectives.cc",
        "combiners.cc",
        "combiners.h",
        "contractions.cc",
        "control.cc",
        "elementwise.cc",
        "embeddings.cc",
        "indexing.cc",
        "op.cc",
        "ordered_reductions.cc",
        "ordered_reductions.h",
        "placement.cc",
        "reductions.cc",
        "shapes.cc",
        "shardings.cc",
        "solvers.cc",
    ],
    hdrs = [
        "op.h",
        "placement.h",
    ],
    visibility = ["//compiler/frontend:__subpackages__"],
    deps = [
        "//compiler:diagnostics",
        "//compiler:sharding",
        "//compiler/expand:convolution",
        "//compiler/expand:exact",
        "//compiler/expand:fft",
        "//compiler/expand:pooling",
        "//compiler/expand:random_bits",
        "//compiler/expand/solvers",
        "//compiler/expand/solvers:tridiagonal_systems",
        "//compiler/frontend:forced_sizes",
        "//compiler/frontend:known_sizes",
        "//compiler/frontend:op_budget",
        "//compiler/frontend:unread",
        "//compiler/frontend/embedding:programs",
        "//compiler/indexing:accuracy",
        "//dialects/stablehlo:dialects",
        "//runtime/artifact:format",
    ],
)
