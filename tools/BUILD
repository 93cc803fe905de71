load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library")

package(default_visibility = ["//tools/layers:all_but_python"])

exports_files([
    "fit_costs.py",
    "test_wheel",
])

# Libraries, since //tools/archive links both programs once more.
cc_library(
    name = "modelc_main",
    srcs = ["modelc.cc"],
    linkstatic = True,
    deps = [
        "//backends:devices",
        "//backends:targets",
        "//tools/cli:commands",
    ],
)

cc_library(
    name = "modelc-opt_main",
    srcs = ["modelc_opt.cc"],
    linkstatic = True,
    deps = [
        "//backends:targets",
        "//compiler:target",
        "//dialects/graph:size_text",
        "//dialects/tpu:ops",
    ],
)

[
    cc_binary(
        name = name,
        deps = [name + "_main"],
    )
    for name in [
        "modelc",
        "modelc-opt",
    ]
]
