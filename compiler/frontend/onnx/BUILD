load("@rules_cc//cc:defs.bzl", "cc_binary")
load("//tools/build_rules:cc.bzl", "module", "unit_test")

module(
    name = "importer",
    visibility = ["//tools/layers:compiler_and_top"],
    deps = [
        ":parsing",
        ":scope",
        "//compiler:bounded_results",
        "//compiler/frontend:forced_sizes",
    ],
)

module(
    name = "parsing",
    deps = [
        "//dialects:limits",
        "//runtime:status_macros",
        "//third_party:onnx_proto",
    ],
)

module(
    name = "scope",
    deps = [
        ":drafts",
        ":operators",
        ":refusals",
        ":structure",
        "//compiler:named_weights",
        "//compiler/frontend:op_budget",
    ],
)

module(
    name = "refusals",
    deps = ["//third_party:abseil"],
)

module(
    name = "drafts",
    deps = ["//dialects/graph:ops"],
)

unit_test(
    name = "drafts_test",
    deps = [
        ":drafts",
        "//compiler:diagnostics",
        "//dialects/graph:builder",
    ],
)

module(
    name = "structure",
    deps = [
        "//dialects:limits",
        "//runtime:status_macros",
        "//third_party:onnx_proto",
    ],
)

module(
    name = "operators",
    srcs = [
        "activations.cc",
        "attention.cc",
        "contraction.h",
        "control.cc",
        "convolutions.cc",
        "elementwise.cc",
        "features.cc",
        "fused.cc",
        "fused_attention.cc",
        "group_query_attention.cc",
        "group_query_attention.h",
        "indexing.cc",
        "losses.cc",
        "normalisations.cc",
        "pooling.cc",
        "products.cc",
        "quantised.cc",
        "random.cc",
        "recurrent.cc",
        "reductions.cc",
        "resize.cc",
        "sampling.cc",
        "scatters.cc",
        "selection.cc",
        "sequences.cc",
        "shapes.cc",
        "signals.cc",
        "slice.cc",
        "slice.h",
    ],
    deps = [
        ":heads",
        ":loop",
        ":open_sequences",
        ":windows",
        "//compiler/expand:convolution",
        "//compiler/expand:fft",
        "//compiler/expand:limits",
        "//compiler/expand:random_bits",
    ],
)

cc_binary(
    name = "operator_table",
    srcs = ["operator_table.cc"],
    visibility = ["//tests:__subpackages__"],
    deps = [":operators"],
)

module(
    name = "loop",
    deps = [
        ":loop_state",
        "//compiler:bounded_results",
    ],
)

module(
    name = "loop_state",
    deps = [
        ":open_sequences",
        ":subgraphs",
    ],
)

module(
    name = "subgraphs",
    deps = [":node"],
)

module(
    name = "open_sequences",
    deps = [
        ":common",
        ":counts",
    ],
)

module(
    name = "counts",
    deps = [":node"],
)

module(
    name = "heads",
    deps = [":common"],
)

module(
    name = "windows",
    deps = [":node"],
)

module(
    name = "common",
    deps = [":node"],
)

module(
    name = "node",
    hdrs = ["item.h"],
    deps = [
        ":tensors",
        "//compiler/expand:expr",
        "//compiler/frontend:known_sizes",
        "//compiler/frontend:unread",
    ],
)

module(
    name = "tensors",
    visibility = ["//tools/layers:compiler_and_top"],
    deps = [
        ":external_data",
        "//dialects:limits",
    ],
)

module(
    name = "external_data",
    visibility = ["//tools/layers:compiler_and_top"],
    deps = [
        ":parsing",
        "//compiler:file_kinds",
        "//compiler:host_tensor",
        "//compiler:mapped_file",
        "//runtime:status_macros",
        "//third_party:onnx_proto",
    ],
)
