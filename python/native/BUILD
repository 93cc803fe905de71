load("//tools/build_rules:cc.bzl", "module")

package(default_visibility = ["//python:__subpackages__"])

module(
    name = "glue",
    deps = [
        "//third_party:abseil",
        "@nanobind",
    ],
)

module(
    name = "options",
    deps = [
        ":glue",
        "//api:options",
    ],
)

module(
    name = "arrays",
    deps = [
        ":glue",
        "//api:memory",
        "//backends/cuda/device:cuda_device",
    ],
)

module(
    name = "bindings",
    visibility = [
        "//distribution:__pkg__",
        "//python:__pkg__",
    ],
    deps = [
        ":arrays",
        ":options",
        "//api:compile",
        "//api:executable",
        "//api:profile",
        "//compiler/frontend/embedding:config",
        "//python/pjrt:bindings",
    ],
    alwayslink = True,
)
