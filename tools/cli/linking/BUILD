# What `modelc compile --header` writes.

load("//tools/build_rules:cc.bzl", "module", "unit_test")

package(default_visibility = ["//tools/cli:__pkg__"])

module(
    name = "c_header",
    deps = ["//runtime/artifact"],
)

module(name = "elf_object")

module(
    name = "static_library",
    deps = [
        ":elf_object",
        "//runtime:mapping",
        "//third_party:llvm",
    ],
)

unit_test(
    name = "static_library_test",
    deps = [":static_library"],
)
