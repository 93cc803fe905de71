load("//tools/build_rules:cc.bzl", "module")
load("//tools/build_rules:protobuf.bzl", "proto_cc_library")

package(default_visibility = ["//tools/layers:compiler_and_top"])

proto_cc_library(
    name = "config_proto",
    src = "config.proto",
    has_text_form = True,
)

module(
    name = "config",
    deps = [
        ":config_proto",
        "//compiler:file_kinds",
        "//compiler:text_proto",
        "//runtime:status_macros",
        "//runtime/artifact:format",
        "//third_party:llvm",
    ],
)

module(
    name = "programs",
    srcs = [
        "optimizers.cc",
        "shards.cc",
        "shards.h",
    ],
    hdrs = ["optimizers.h"],
    deps = [
        ":config",
        "//compiler:diagnostics",
        "//compiler/expand:random_bits",
        "//compiler/expand:special",
    ],
)

module(
    name = "importer",
    deps = [
        ":programs",
        "//compiler/frontend/stablehlo:translator",
    ],
)
