load("@rules_cc//cc:defs.bzl", "cc_binary")

filegroup(
    name = "big_weights",
    srcs = [
        "big_weights.py",
        "timing.py",
    ],
    visibility = ["//tests:__subpackages__"],
)

cc_binary(
    name = "fma_peak",
    srcs = ["fma_peak.cc"],
    copts = ["-ffp-contract=fast"],
    deps = ["//runtime:thread_pool"],
)
