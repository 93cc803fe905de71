# What the CUDA code generator and the device agree on.

load("//tools/build_rules:cc.bzl", "module")
load("//tools/build_rules:protobuf.bzl", "lite_proto_library")

package(default_visibility = [
    "//backends:__subpackages__",
    "//tests:__subpackages__",
])

lite_proto_library(
    name = "program_proto",
    src = "program.proto",
)

module(
    name = "abi",
    deps = [":program_proto"],
)
