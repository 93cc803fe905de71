load("//tools/build_rules:cc.bzl", "module", "unit_test")
load("//tools/build_rules:precompiled.bzl", "precompiled_library")
load("//tools/build_rules:tablegen.bzl", "tablegen")

package(default_visibility = ["//third_party:compile_time"])

exports_files(["base.td"])

tablegen(
    name = "base_generated",
    src = "base.td",
    outs = {
        "attributes.cc.inc": "-gen-attrdef-defs -attrdefs-dialect=graph",
        "attributes.h.inc": "-gen-attrdef-decls -attrdefs-dialect=graph",
        "dialect.cc.inc": "-gen-dialect-defs -dialect=graph",
        "dialect.h.inc": "-gen-dialect-decls -dialect=graph",
        "enums.cc.inc": "-gen-enum-defs",
        "enums.h.inc": "-gen-enum-decls",
        "interfaces.cc.inc": "-gen-op-interface-defs",
        "interfaces.h.inc": "-gen-op-interface-decls",
    },
)

tablegen(
    name = "ops_generated",
    src = "ops.td",
    outs = {
        "ops.cc.inc": "-gen-op-defs",
        "ops.h.inc": "-gen-op-decls",
    },
    includes = [
        "attention_ops.td",
        "base.td",
        "collective_ops.td",
        "elementwise_ops.td",
    ],
)

module(
    name = "definitions",
    srcs = [
        "attention.cc",
        "collectives.cc",
        "folders.cc",
        "layout.cc",
        "ops.cc",
        "symbols.cc",
        "syntax.cc",
        "syntax.h",
        "verifiers.cc",
    ],
    hdrs = [
        "layout.h",
        "ops.h",
        "symbols.h",
        "types.h",
    ],
    implementation_deps = [":solvers"],
    visibility = ["//visibility:private"],
    deps = [
        ":base_generated",
        ":ops_generated",
        ":size",
        "//third_party:mlir",
    ],
)

module(
    name = "size",
    srcs = [
        "size_bounds.cc",
        "size_polynomial.cc",
        "size_polynomial.h",
    ],
    deps = [
        "//dialects:limits",
        "//third_party:mlir",
    ],
)

module(
    name = "size_text",
    deps = [":size"],
)

unit_test(
    name = "size_test",
    deps = [":size_text"],
)

module(
    name = "size_checks",
    deps = [":ops"],
)

module(
    name = "solvers",
    deps = [
        ":size",
        "//third_party:mlir",
    ],
)

precompiled_library(
    name = "ops",
    headers = ["dialects/graph/ops.h"],
    deps = [":definitions"],
)

module(
    name = "builder",
    deps = [":ops"],
)
