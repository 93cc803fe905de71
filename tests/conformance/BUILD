# What every device must do, through the C API.

load("//tools/build_rules:cc.bzl", "module", "unit_test")

MODELS = {
    "collatz": "models/collatz.mlir",
    "countdown": "models/countdown.mlir",
    "echo": "models/echo.mlir",
    "linear_step": "//examples:linear_step.mlir",
    "lookup": "lookup.onnx",
    "mix": "mix.onnx",
    "noise": "noise.onnx",
    "pair": "models/pair.mlir",
    "ports": "models/ports.mlir",
    "relay": "models/relay.mlir",
    "share": "models/share.mlir",
    "square": "models/square.mlir",
    "sums": "models/sums.mlir",
    "tiny_cnn": "//examples:tiny_cnn.onnx",
}

# The TPU takes no open sizes.
OPEN_MODELS = {
    "grow": "grow.onnx",
    "open_mix": "mix.onnx",
}

FLAGS = {
    "mix": "--dim batch=1,2 --dim length=2,4 --donate totals=new_totals",
    "open_mix": "--donate totals=new_totals",
}

# The same arithmetic everywhere, and code that any supported machine runs.
TARGETS = {
    "cpu": "--arch x86-64-v3",
    "cuda": "--arch sm_80",
    "tpu": "--precision f32",
}

[
    genrule(
        name = name,
        srcs = [
            "models/%s.textproto" % name,
            "@onnx//:onnx.proto",
        ],
        outs = [name + ".onnx"],
        cmd = "protoc --encode=onnx.ModelProto $(location @onnx//:onnx.proto) " +
              "<$(location models/%s.textproto) >$@" % name,
    )
    for name in [
        "grow",
        "lookup",
        "mix",
        "noise",
    ]
]

[
    genrule(
        name = name + "_" + target,
        # The compiler is a source, not a tool, so that Bazel does not build it a second time.
        srcs = [
            model,
            "//tools:modelc",
        ],
        outs = ["%s.%s.mcx" % (name, target)],
        cmd = "$(location //tools:modelc) compile $(location %s) --target %s %s %s -o $@" %
              (
                  model,
                  target,
                  flags,
                  FLAGS.get(name, ""),
              ),
    )
    for name, model in (MODELS | OPEN_MODELS).items()
    for target, flags in TARGETS.items()
    if name in MODELS or target != "tpu"
]

# Only Hopper runs it, so it is not among the others.
genrule(
    name = "boxes",
    srcs = [
        "models/boxes.mlir",
        "//tools:modelc",
    ],
    outs = ["boxes.cuda.mcx"],
    cmd = "$(location //tools:modelc) compile $(location models/boxes.mlir) --target cuda " +
          "--arch sm_90a+tma -o $@",
    visibility = ["//tests/faults:__pkg__"],
)

filegroup(
    name = "programs",
    srcs = [model for model in MODELS.values() if model.endswith(".mlir")],
    visibility = ["//tests/fuzz:__pkg__"],
)

filegroup(
    name = "artifacts",
    srcs = ["%s.%s.mcx" % (name, target) for name in MODELS for target in TARGETS] +
           ["%s.%s.mcx" % (name, target) for name in OPEN_MODELS for target in ("cpu", "cuda")],
    visibility = ["//tests:__subpackages__"],
)

module(
    name = "fixture",
    testonly = True,
    visibility = ["//tests/faults:__pkg__"],
    deps = [
        "//:modelc_runtime",
        "//backends/cuda/device:emulated_driver",
        "//backends/cuda/device:gpu",
    ],
)

unit_test(
    name = "conformance_test",
    size = "medium",
    srcs = [
        "event_test.cc",
        "hosting_test.cc",
        "job_test.cc",
        "open_shapes_test.cc",
    ],
    data = [":artifacts"],
    deps = [":fixture"],
)
