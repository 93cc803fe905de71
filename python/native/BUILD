load("//tools/build_rules:cc.bzl", "module")

package(default_visibility = ["//python:__subpackages__"])

module(
    name = "memory",
    deps = ["//runtime:model"],
)

module(
    name = "shared_pools",
    deps = [
        "//runtime:fork_delay",
        "//runtime:host_device",
        "//runtime:thread_pool",
    ],
)

module(
    name = "shared_weights",
    deps = [
        ":memory",
        "//compiler:cache",
        "//runtime:context",
        "//runtime:fork_delay",
    ],
)

module(
    name = "executable",
    deps = [
        ":memory",
        ":shared_pools",
        ":shared_weights",
        "//runtime:ensemble",
        "//tools/cli:files_read",
    ],
)

module(
    name = "compiling",
    deps = [
        ":executable",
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
