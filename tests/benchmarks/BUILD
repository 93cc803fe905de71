filegroup(
    name = "big_weights",
    srcs = [
        "big_weights.py",
        "timing.py",
    ],
    visibility = ["//tests:__subpackages__"],
)
