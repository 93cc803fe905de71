load("//tools/build_rules:cc.bzl", "module")

module(
    name = "elf_image",
    deps = [
        "//runtime:mapping",
        "//runtime/artifact:format",
    ],
)

module(
    name = "cpu_device",
    visibility = ["//backends:__pkg__"],
    deps = [
        ":elf_image",
        "//backends/cpu:abi",
        "//backends/cpu:host_features",
        "//runtime:host_device",
        "//runtime:thread_pool",
    ],
)
