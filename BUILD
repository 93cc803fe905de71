load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library")
load("//tools/build_rules:aarch64.bzl", "aarch64_binary")
load("//tools/build_rules:sealed.bzl", "sealed_library")

package(default_visibility = ["//visibility:public"])

exports_files([
    ".ci/run",
    ".clang-tidy",
    "README.md",
    "docs/getting-started.md",
    "docs/models.md",
    "pyproject.toml",
])

# The C API of runtime/modelc.h, with every device.
cc_library(
    name = "modelc_runtime",
    deps = [
        "//backends:devices",
        "//runtime:c_api",
        "//runtime:public_headers",
    ],
)

# The two libraries hold their own Abseil and Protobuf, and hide them from the host's.
cc_library(
    name = "self_contained_runtime",
    visibility = ["//visibility:private"],
    deps = [":modelc_runtime"] + select({
        "//third_party/toolchain:is_cross": [],
        "//conditions:default": ["@debian_sources//:position_independent"],
    }),
)

sealed_library(
    name = "static_runtime",
    out = "libmodelc_runtime.a",
    library = ":self_contained_runtime",
    symbols = "//runtime:symbols.txt",
)

cc_binary(
    name = "libmodelc_runtime.so",
    linkopts = [
        "-Wl,--strip-all",  # The names of internal functions would be a fifth of the file.
        "-Wl,--no-undefined",
        "-Wl,--version-script=$(location //runtime:exports.lds)",
        "-Wl,-soname,libmodelc_runtime.so",
    ],
    linkshared = True,
    deps = [
        ":self_contained_runtime",
        "//runtime:exports.lds",
    ],
)

aarch64_binary(
    name = "aarch64/libmodelc_runtime.so",
    binary = ":libmodelc_runtime.so",
    tags = ["manual"],
)
