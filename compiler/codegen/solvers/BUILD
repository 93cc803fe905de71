# The kernels of dense linear algebra, written once for CPUs and GPUs. Start with team.h.

load("//tools/build_rules:cc.bzl", "module")

module(
    name = "team",
    hdrs = ["element.h"],
    deps = ["//compiler/codegen:kernel_builder"],
)

module(
    name = "products",
    deps = [":team"],
)

module(
    name = "reflectors",
    deps = [":team"],
)

module(
    name = "solvers",
    srcs = [
        "condensed_forms.cc",
        "elimination.cc",
        "iteration.cc",
        "qr.cc",
        "routines.h",
    ],
    visibility = ["//tools/layers:emitters"],
    deps = [
        ":products",
        ":reflectors",
        ":team",
        "//dialects/graph:ops",
        "//dialects/graph:solvers",
    ],
)
