# What every device must do, through the C API.

load("//tools/build_rules:cc.bzl", "unit_test")

MODELS = {
    "collatz": "models/collatz.mlir",
    "linear_step": "//examples:linear_step.mlir",
    "lookup": "lookup.onnx",
    "ports": "models/ports.mlir",
    "relay": "models/relay.mlir",
    "sums": "models/sums.mlir",
    "tiny_cnn": "//examples:tiny_cnn.onnx",
}

# The same arithmetic everywhere, and code that any supported machine runs.
TARGETS = {
    "cpu": "--arch x86-64-v3",
    "cuda": "--arch sm_80",
    "tpu": "--precision f32",
}

genrule(
    name = "lookup",
    srcs = [
        "models/lookup.textproto",
        "@onnx//:onnx.proto",
    ],
    outs = ["lookup.onnx"],
    cmd = "protoc --encode=onnx.ModelProto $(location @onnx//:onnx.proto) " +
          "<$(location models/lookup.textproto) >$@",
)

[
    genrule(
        name = name + "_" + target,
        # The compiler is a source, not a tool, so that Bazel does not build it a second time.
        srcs = [
            model,
            "//tools:modelc",
        ],
        outs = ["%s.%s.mcx" % (name, target)],
        cmd = "$(location //tools:modelc) compile $(location %s) --target %s %s -o $@" %
              (model, target, flags),
    )
    for name, model in MODELS.items()
    for target, flags in TARGETS.items()
]

unit_test(
    name = "conformance_test",
    size = "medium",
    srcs = ["fixture.h"],
    data = ["%s.%s.mcx" % (name, target) for name in MODELS for target in TARGETS],
    deps = [
        "//:modelc_runtime",
        "//backends/cuda/device:emulated_driver",
        "//backends/cuda/device:gpu",
    ],
)
