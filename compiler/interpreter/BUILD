load("//tools/build_rules:cc.bzl", "module")

package(default_visibility = ["//tools/layers:compiler_and_top"])

module(
    name = "interpreter",
    srcs = [
        "combining.cc",
        "contraction.cc",
        "elementwise.cc",
        "fft.cc",
        "movement.cc",
        "ops.h",
        "symbol_values.cc",
        "symbol_values.h",
        "tiles.cc",
    ],
    hdrs = ["fft.h"],
    implementation_deps = ["//compiler/expand/solvers:expansion"],
    deps = [
        "//compiler:combiners",
        "//compiler:constants",
    ],
)
