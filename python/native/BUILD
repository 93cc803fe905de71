load("//tools/build_rules:cc.bzl", "module")

package(default_visibility = ["//python:__subpackages__"])

module(
    name = "bindings",
    deps = [
        "//python/pjrt:bindings",
        "//tools/cli:commands",
        "@nanobind",
    ],
    alwayslink = True,
)
