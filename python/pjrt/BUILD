# The PJRT plugin, through which JAX runs on modelc.

load("//tools/build_rules:cc.bzl", "module", "unit_test")
load("//tools/build_rules:protobuf.bzl", "proto_cc_library")

proto_cc_library(
    name = "program_facts",
    src = "program.proto",
)

proto_cc_library(
    name = "xla",
    src = "xla.proto",
)

module(
    name = "program",
    deps = [
        ":program_facts",
        "//runtime:model",
    ],
)

module(
    name = "toolchain",
    deps = [
        ":program",
        "//api:compile",
        "//compiler/frontend/stablehlo:outline",
        "//runtime:fork_delay",
    ],
)

module(
    name = "allocator",
    deps = [
        "//runtime:device",
        "//runtime:fork",
        "//runtime:fork_delay",
    ],
)

module(
    name = "recording",
    visibility = ["//python:__subpackages__"],
    deps = [
        ":program",
        "//api/profiling:report",
        "//api/profiling:table",
        "//api/profiling:trace",
        "//runtime:context",
    ],
)

module(
    name = "client",
    hdrs = ["abi.h"],
    deps = [
        ":allocator",
        ":toolchain",
        "//runtime:context",
        "//runtime:thread_pool",
        "//runtime/collectives:job",
    ],
)

unit_test(
    name = "abi_test",
    srcs = ["abi.h"],
    deps = [
        "//runtime:tensor_spec",
        "@pjrt_headers",
    ],
)

module(
    name = "buffer",
    deps = [":client"],
)

module(
    name = "assignment",
    deps = [
        ":client",
        ":xla",
    ],
)

module(
    name = "launch",
    deps = [":buffer"],
)

module(
    name = "backlog",
    deps = ["//runtime:event"],
)

module(
    name = "launcher",
    deps = [
        ":assignment",
        ":backlog",
        ":launch",
        ":recording",
    ],
)

module(
    name = "layouts",
    deps = [":client"],
)

module(
    name = "executable",
    deps = [
        ":launcher",
        ":layouts",
    ],
)

# Exports GetPjrtApi. Link it with //backends:devices and //backends:targets.
module(
    name = "plugin",
    visibility = [
        "//distribution:__pkg__",
        "//python:__pkg__",
    ],
    deps = [":executable"],
    alwayslink = True,
)

module(
    name = "bindings",
    visibility = ["//python:__subpackages__"],
    deps = [
        ":recording",
        "@nanobind",
    ],
)
