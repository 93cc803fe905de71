load("//tools/build_rules:cc.bzl", "module")

package(default_visibility = [
    "//python:__subpackages__",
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
        "version.h",
    ],
    deps = [
        ":comparison",
        ":loading",
        ":printable",
        "//compiler/interpreter",
        "//runtime:thread_pool",
        "//tools/cli/linking:c_header",
        "//tools/cli/linking:static_library",
        "//tools/cli/profiling:report",
        "//tools/cli/profiling:table",
        "//tools/cli/profiling:trace",
    ],
)

genrule(
    name = "version",
    srcs = ["//:pyproject.toml"],
    outs = ["version.h"],
    cmd = "sed -n 's/^version = /#define MODELC_VERSION /p' $< >$@",
)

module(
    name = "flags",
    deps = [
        "//compiler:target",
        "//compiler:variants",
        "//third_party:llvm",
    ],
)

module(
    name = "files_read",
    deps = [
        ":flags",
        "//runtime:atomic_file",
    ],
)

module(
    name = "loading",
    deps = [
        ":files_read",
        ":flags",
        ":printable",
        ":runner",
        ":tensor_files",
        "//compiler",
        "//compiler:text_encoding",
        "//compiler/frontend/onnx:external_data",
        "//dialects/stablehlo:dialects",
        "//runtime:atomic_file",
    ],
)

module(
    name = "runner",
    deps = [
        "//compiler:host_tensor",
        "//runtime:ensemble",
        "//runtime:liveness",
    ],
)

module(
    name = "printable",
    visibility = ["//tools/cli:__subpackages__"],
    deps = [
        "//third_party:abseil",
        "//third_party:llvm",
    ],
)

module(
    name = "comparison",
    deps = [
        "//compiler:host_tensor",
        "//third_party:abseil",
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
        ":printable",
        "//compiler:mapped_file",
        "//compiler/frontend:options",
        "//compiler/frontend/onnx:tensors",
        "//dialects:limits",
        "//runtime:file_kinds",
        "//third_party:llvm",
    ],
)
