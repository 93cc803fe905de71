# The PTX emulator.

load("@rules_cc//cc:defs.bzl", "cc_library")

cc_library(
    name = "emulator",
    hdrs = [
        "counters.h",
        "emulator.h",
        "global_memory.h",
        "module.h",
    ],
    visibility = [
        "//backends:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = ["//third_party:abseil"],
)
