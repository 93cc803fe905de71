# The wheel's shared object. It has the command as well as the package, so that the wheel holds LLVM
# only once. This is the one place where the two meet.

load("//python:native_module.bzl", "native_module")
load("//tools/build_rules:cc.bzl", "module")

module(
    name = "command",
    deps = ["//tools/cli:commands"],
    alwayslink = True,
)

native_module(
    name = "modelc/_native.abi3.so",
    deps = [":command"],
)
