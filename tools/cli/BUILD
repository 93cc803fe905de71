load("//tools/build_rules:cc.bzl", "module", "unit_test")
load("//tools/build_rules:tablegen.bzl", "tablegen")

package(default_visibility = [
    "//distribution:__pkg__",
    "//tests:__subpackages__",
    "//tools:__pkg__",
])

module(
    name = "commands",
    srcs = [
        "bench.cc",
        "check.cc",
        "inspect.cc",
        "library.cc",
        "run.cc",
        "sweep.cc",
        "version.h",
    ],
    deps = [
        ":comparison",
        ":loading",
        ":sweep_table",
        ":trials",
        "//api/profiling:table",
        "//compiler/interpreter",
        "//tools/cli/linking:c_header",
        "//tools/cli/linking:static_library",
    ],
)

genrule(
    name = "version",
    srcs = ["//:pyproject.toml"],
    outs = ["version.h"],
    cmd = "sed -n 's/^version = /#define MODELC_VERSION /p' $< >$@",
)

tablegen(
    name = "flag_table",
    src = "flags.td",
    outs = {"flags.inc": "-gen-opt-parser-defs"},
    tool = "llvm-tblgen",
)

module(
    name = "flags",
    deps = [
        ":flag_table",
        "//api:options",
        "//third_party:llvm",
    ],
)

unit_test(
    name = "flags_test",
    deps = [":flags"],
)

module(name = "progress_line")

module(
    name = "loading",
    deps = [
        ":flags",
        ":progress_line",
        ":tensor_files",
        "//api:compile",
        "//api:profile",
    ],
)

module(
    name = "comparison",
    deps = [
        "//compiler:host_tensor",
        "//compiler:target",
        "//compiler/indexing:access",
        "//compiler/indexing:accuracy",
        "//third_party:abseil",
    ],
)

module(
    name = "trials",
    deps = [
        ":comparison",
        ":loading",
        "//compiler:lone_kernel",
        "//compiler/indexing:access",
        "//compiler/indexing:attention",
    ],
)

module(
    name = "sweep_table",
    deps = [
        "//compiler:schedule_search",
        "//runtime/artifact:format",
    ],
)

module(
    name = "tensor_files",
    srcs = [
        "npy.cc",
        "zip.cc",
        "zip.h",
    ],
    hdrs = ["npy.h"],
    deps = [
        "//api:printable",
        "//compiler:file_kinds",
        "//compiler:mapped_file",
        "//compiler/frontend:options",
        "//compiler/frontend/onnx:tensors",
        "//dialects:limits",
        "//runtime:mapping",
        "//runtime/weights:safetensors",
        "//third_party:llvm",
        "@libzip",
    ],
)
