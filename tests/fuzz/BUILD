# tools/fuzz runs the fuzzers.

load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools/build_rules:cc.bzl", "module", "unit_test")
load(":fuzzer.bzl", "fuzzer")

package(default_testonly = True)

fuzzer(
    name = "artifact",
    seeds = ["//tests/conformance:artifacts"],
    deps = [
        ":scratch",
        "//backends:devices",
        "//backends/cuda/emulator",
        "//compiler:cache",
        "//runtime:context",
        "//runtime:liveness",
        "//runtime/artifact:writer",
    ],
)

fuzzer(
    name = "onnx",
    seeds = ["//examples:tiny_cnn.onnx"],
    deps = [":import"],
)

fuzzer(
    name = "stablehlo",
    seeds = ["//tests/conformance:programs"],
    deps = [":import"],
)

fuzzer(
    name = "tensors",
    seeds = [":ones.pb"],
    deps = [
        "//runtime/artifact:format",
        "//tools/cli:tensor_files",
    ],
)

fuzzer(
    name = "text_protos",
    seeds = [
        "//backends/tpu:chips",
        "//examples:tables.textproto",
    ],
    deps = [
        ":import",
        "//backends/tpu/codegen:chip_file",
    ],
)

genrule(
    name = "ones",
    srcs = ["@onnx//:onnx.proto"],
    outs = ["ones.pb"],
    cmd = "echo 'dims: 2 data_type: 1 float_data: [1, 1]' | protoc --encode=onnx.TensorProto $< >$@",
)

module(
    name = "reader",
    deps = ["//runtime:status_macros"],
)

module(name = "scratch")

module(
    name = "import",
    deps = [
        ":scratch",
        "//compiler",
    ],
)

module(
    name = "mutator",
    deps = [
        "//runtime/artifact:writer",
        "//third_party:protobuf",
    ],
)

unit_test(
    name = "mutator_test",
    deps = [
        ":mutator",
        "//third_party:onnx_proto",
    ],
)

module(
    name = "libfuzzer",
    deps = [
        ":mutator",
        ":reader",
    ],
    alwayslink = True,
)

cc_library(
    name = "replay",
    srcs = ["replay_test.cc"],
    deps = [
        ":reader",
        "//runtime:mapping",
        "//third_party:gtest",
    ],
    alwayslink = True,
)

# tools/fuzz keeps the files that these make.
test_suite(
    name = "sources_of_seeds",
    tags = ["manual"],
    tests = ["//tests/end_to_end:test_" + name for name in [
        "embeddings",
        "files",
        "onnx_attention",
        "onnx_control",
        "onnx_definitions",
        "onnx_files",
        "onnx_microsoft",
        "onnx_shapes",
        "onnx_traps",
        "stablehlo_ops",
        "stablehlo_text",
    ]],
)
