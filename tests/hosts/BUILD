# What a host program links. tools/test_release tries the archive itself.

load("@rules_cc//cc:defs.bzl", "cc_library", "cc_test")
load("//tools/build_rules:pytest.bzl", "pytest_files")

pytest_files(
    name = "hosts",
    data = [
        "//:libmodelc_runtime.a",
        "//:libmodelc_runtime.so",
        "//examples:linear_step.mlir",
        "//examples:tiny_cnn.onnx",
        "//runtime:modelc.h",
        "//runtime:symbols.txt",
        "//tools:modelc",
    ],
)

cc_library(
    name = "cpp_host",
    testonly = True,
    srcs = ["cpp_host_test.cc"],
    linkstatic = True,
    deps = [
        "//runtime:public_headers",
        "//third_party:abseil",
        "//third_party:gtest",
        "//third_party:protobuf",
    ],
    alwayslink = True,
)

[
    cc_test(
        name = kind + "_test",
        size = "small",
        srcs = [library],
        data = [
            "//examples:linear_step.mcx",
            "//tests/conformance:artifacts",
        ],
        deps = [":cpp_host"],
    )
    for kind, library in {
        "shared": "//:libmodelc_runtime.so",
        "static": "//:libmodelc_runtime.a",
    }.items()
]
