load("//tools/build_rules:cc.bzl", "module")

package(default_visibility = ["//python:__subpackages__"])

module(
    name = "memory",
    deps = ["//runtime:model"],
)

module(
    name = "executable",
    deps = [
        ":memory",
        "//runtime:ensemble",
        "//tools/cli:flags",
    ],
)

module(
    name = "compiling",
    deps = [
        "//compiler:cache",
        "//compiler:mapped_file",
        "//tools/cli:loading",
    ],
)

module(
    name = "glue",
    deps = [
        "//third_party:abseil",
        "@nanobind",
    ],
)

module(
    name = "arrays",
    deps = [
        ":glue",
        ":memory",
        "//backends/cuda/device:cuda_device",
    ],
)

module(
    name = "bindings",
    deps = [
        ":arrays",
        ":compiling",
        ":executable",
        "//compiler/frontend/embedding:config",
        "//python/pjrt:bindings",
        "//tools/cli:commands",
    ],
    alwayslink = True,
)
