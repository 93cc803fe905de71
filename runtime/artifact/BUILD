load("//tools/build_rules:cc.bzl", "module", "unit_test")
load("//tools/build_rules:protobuf.bzl", "proto_cc_library")

package(default_visibility = ["//tools/layers:all_but_dialects"])

proto_cc_library(
    name = "manifest",
    src = "manifest.proto",
)

module(
    name = "format",
    srcs = ["devices.cc"],
    hdrs = [
        "devices.h",
        "variants.h",
    ],
    deps = [
        ":manifest",
        "//runtime:tensor_spec",
    ],
)

module(
    name = "artifact",
    hdrs = ["parsed.h"],
    deps = [
        ":consistency",
        ":format",
        ":sizes",
        ":turns",
        "//runtime:mapping",
        "//runtime:text",
    ],
)

module(
    name = "consistency",
    deps = [
        ":format",
        ":turns",
    ],
)

module(
    name = "sizes",
    deps = [
        ":format",
        "//runtime:status_macros",
        "//runtime:text",
    ],
)

module(
    name = "turns",
    deps = [":format"],
)

module(
    name = "writer",
    deps = [":format"],
)

unit_test(
    name = "artifact_test",
    deps = [
        ":artifact",
        ":writer",
    ],
)

unit_test(
    name = "sizes_test",
    deps = [
        ":consistency",
        ":sizes",
    ],
)
