load("//tools/build_rules:cc.bzl", "module", "unit_test")

package(default_visibility = ["//tools/layers:above_dialects"])

module(
    name = "host_tensor",
    deps = [
        "//runtime:small_float",
        "//runtime:tensor_spec",
    ],
)

module(
    name = "combiners",
    deps = ["//dialects/graph:ops"],
)

module(
    name = "constants",
    implementation_deps = [":weight_ledger"],
    deps = [
        ":host_tensor",
        ":mapped_file",
        "//dialects/graph:ops",
    ],
)

module(
    name = "weight_ledger",
    deps = [
        ":host_tensor",
        ":mapped_file",
        "//runtime/artifact:format",
        "//third_party:mlir",
    ],
)

module(
    name = "named_weights",
    implementation_deps = [
        ":weight_ledger",
        "//compiler/interpreter",
    ],
    deps = [":constants"],
)

module(
    name = "sort_order",
    deps = [":constants"],
)

module(
    name = "file_kinds",
    deps = [
        "//runtime:mapping",
        "//runtime:spelling",
        "//runtime/weights:safetensors",
    ],
)

module(
    name = "mapped_file",
    deps = ["//runtime:mapping"],
)

unit_test(
    name = "mapped_file_test",
    deps = [":mapped_file"],
)

module(
    name = "out_of_memory",
    linkopts = ["-Wl,--wrap=malloc"],
    deps = [
        "//runtime:mapping",
        "//third_party:llvm",
    ],
    alwayslink = True,
)

module(
    name = "weights",
    deps = [
        ":constants",
        ":named_weights",
        ":weight_ledger",
        "//dialects/plan:ops",
        "//runtime/artifact:format",
    ],
)

module(
    name = "weight_pool",
    deps = [
        ":mapped_file",
        "//third_party:mlir",
    ],
)

module(
    name = "donation",
    deps = [
        ":bounded_results",
        ":constants",
    ],
)

module(
    name = "variants",
    deps = [
        "//compiler/frontend:options",
        "//compiler/frontend/embedding:importer",
    ],
)

module(
    name = "sharding",
    deps = ["//dialects/graph:builder"],
)

module(
    name = "pass",
    deps = ["//dialects/plan:ops"],
)

module(
    name = "legal_values",
    deps = [
        "//dialects:assertion",
        "//third_party:llvm",
    ],
)

module(name = "estimate")

module(
    name = "near_choice",
    deps = [":chooser"],
)

module(
    name = "chooser",
    deps = [
        ":estimate",
        ":legal_values",
        "//dialects:assertion",
        "//dialects/graph:ops",
    ],
)

unit_test(
    name = "chooser_test",
    deps = [":chooser"],
)

module(
    name = "schedule_search",
    deps = [
        ":chooser",
        ":diagnostics",
        ":pass",
        "//dialects:assertion",
    ],
)

unit_test(
    name = "schedule_search_test",
    deps = [":schedule_search"],
)

module(
    name = "target",
    visibility = [
        "//backends:__pkg__",
        "//tools/layers:above_dialects",
    ],
    deps = [
        ":out_of_memory",
        ":pass",
        "//dialects/plan:ops",
        "//runtime:cpus",
        "//third_party:abseil",
    ],
)

module(
    name = "bounded_results",
    deps = ["//dialects/graph:ops"],
)

module(name = "polynomial")

module(
    name = "roots_of_unity",
    deps = [":host_tensor"],
)

module(
    name = "text_encoding",
    deps = ["//third_party:llvm"],
)

module(
    name = "text_proto",
    deps = [
        "//third_party:abseil",
        "//third_party:protobuf",
    ],
)

module(
    name = "diagnostics",
    deps = [
        "//third_party:abseil",
        "//third_party:mlir",
    ],
)

module(
    name = "expression_table",
    deps = [
        "//dialects/graph:ops",
        "//runtime/artifact:format",
    ],
)

module(
    name = "kernel_entry",
    deps = [
        ":constants",
        ":diagnostics",
        ":expression_table",
        ":target",
        "//compiler/indexing:access",
    ],
)

module(
    name = "serialize",
    deps = [
        ":bounded_results",
        ":constants",
        ":diagnostics",
        ":kernel_entry",
        ":sharding",
        ":target",
        ":weights",
        "//runtime/artifact",
        "//runtime/artifact:writer",
    ],
)

module(
    name = "cache",
    deps = [
        ":target",
        "//runtime:atomic_file",
        "//runtime/artifact",
    ],
)

unit_test(
    name = "cache_test",
    deps = [
        ":cache",
        "//runtime/artifact:writer",
    ],
)

module(
    name = "lone_kernel",
    deps = [
        ":diagnostics",
        ":serialize",
        "//compiler/indexing:access",
    ],
)

module(
    name = "compiler",
    visibility = ["//tools/layers:top"],
    deps = [
        ":diagnostics",
        ":donation",
        ":file_kinds",
        ":out_of_memory",
        ":serialize",
        ":variants",
        ":weight_pool",
        "//compiler/frontend/embedding:importer",
        "//compiler/frontend/onnx:importer",
        "//compiler/frontend/stablehlo:importer",
        "//dialects/graph:size_checks",
        "//dialects/graph:size_text",
        "//dialects/stablehlo:dialects",
        "//runtime:status_macros",
    ],
)
