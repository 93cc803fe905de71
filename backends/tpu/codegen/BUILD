load("//tools/build_rules:cc.bzl", "module")

module(
    name = "tpu_target",
    implementation_deps = [
        "//compiler/passes:expand_solvers",
        "//compiler/passes/bounds:pad_to_bounds",
    ],
    visibility = [
        "//backends:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        ":chip_file",
        ":encode",
        ":fitting",
        ":kernel",
        ":layouts",
        ":select_instructions",
        ":steering",
        "//compiler:target",
        "//compiler/expand:fft_limits",
        "//compiler/passes",
    ],
)

module(
    name = "chip_file",
    copts = [
        "-Wno-c23-extensions",
        "--embed-dir=.",
        "--embed-dir=$(BINDIR)",
    ],
    textual_hdrs = [
        "//backends/tpu:chip.descriptors",
        "//backends/tpu:chips",
    ],
    visibility = ["//tests/fuzz:__pkg__"],
    deps = [
        "//backends/tpu:chip",
        "//compiler:file_kinds",
        "//compiler:text_encoding",
        "//compiler:text_proto",
        "//runtime:mapping",
    ],
)

module(
    name = "layouts",
    deps = [
        "//backends/tpu:chip",
        "//compiler:target",
        "//compiler/indexing:access",
    ],
)

# The emitters, and what they share.
module(
    name = "kernel",
    srcs = [
        "contraction_emitter.cc",
        "control_emitter.cc",
        "elements.cc",
        "elements.h",
        "loop_emitter.cc",
        "memory.cc",
        "memory.h",
        "pipeline.cc",
        "pipeline.h",
        "scan_emitter.cc",
        "scatter_emitter.cc",
        "sort_emitter.cc",
    ],
    hdrs = ["control_emitter.h"],
    deps = [
        ":bf16_passes",
        ":blocking",
        ":indices",
        ":schedule",
        ":view",
        "//compiler/codegen:control_emitter",
        "//compiler/codegen:element_emitter",
        "//compiler/indexing:contraction",
        "//compiler/indexing:loop_nest",
        "//dialects:assertion",
        "//dialects/plan:ops",
    ],
)

module(
    name = "fitting",
    deps = [
        ":kernel",
        ":settings",
        "//compiler:chooser",
        "//compiler:diagnostics",
        "//dialects/plan:ops",
    ],
)

module(
    name = "schedule",
    deps = [
        ":blocking",
        ":grid",
        ":settings",
        "//backends/tpu:isa",
        "//compiler:chooser",
        "//compiler/indexing:loop_nest",
        "//dialects/plan:ops",
    ],
)

module(
    name = "blocking",
    deps = [
        ":bf16_passes",
        ":grid",
        ":roles",
        ":settings",
        "//compiler:combiners",
        "//compiler/indexing:loop_nest",
        "//dialects:assertion",
    ],
)

module(
    name = "bf16_passes",
    deps = [
        ":settings",
        "//compiler:constants",
        "//compiler/indexing:access",
        "//dialects/tpu:ops",
    ],
)

module(
    name = "settings",
    deps = ["//backends/tpu:chip"],
)

module(
    name = "roles",
    deps = [
        "//backends/tpu:chip",
        "//compiler/indexing:contraction",
    ],
)

module(
    name = "indices",
    deps = [
        ":builder",
        ":grid",
        "//compiler/codegen:index_emitter",
    ],
)

module(
    name = "builder",
    deps = [
        "//backends/tpu:chip",
        "//compiler:constants",
        "//compiler/codegen:kernel_builder",
        "//dialects/tpu:ops",
    ],
)

module(
    name = "grid",
    deps = [
        "//backends/tpu:chip",
        "//dialects/graph:ops",
    ],
)

module(
    name = "view",
    deps = ["//compiler/indexing:access"],
)

module(
    name = "select_instructions",
    deps = ["//dialects/tpu:ops"],
)

module(
    name = "steering",
    deps = ["//dialects/tpu:ops"],
)

module(
    name = "encode",
    deps = [
        "//backends/tpu:isa",
        "//compiler:constants",
        "//dialects/tpu:ops",
    ],
)
