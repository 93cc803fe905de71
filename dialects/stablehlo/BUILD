load("//tools/build_rules:cc.bzl", "module")

module(
    name = "dialects",
    srcs = [
        "attribute_syntax.cc",
        "bytecode.cc",
        "bytecode.h",
        "bytecode_screening.cc",
        "op_syntax.cc",
        "screening.h",
        "sdy.cc",
        "sdy.h",
        "syntax.h",
        "text_screening.cc",
    ],
    visibility = ["//tools/layers:compiler_and_top"],
    deps = [
        "//dialects:assertion",
        "//dialects:limits",
        "//third_party:mlir",
    ],
)
