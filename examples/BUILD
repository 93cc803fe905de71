load("@rules_cc//cc:defs.bzl", "cc_binary")

package(default_visibility = ["//tests:__subpackages__"])

MODELS = {
    "linear_step": "linear_step.mlir",
    "tiny_cnn": "tiny_cnn.onnx",
}

exports_files(MODELS.values() + [
    "generate_gpt2.py",
    "sweep_tpu.py",
    "tables.textproto",
])

filegroup(
    name = "training_sources",
    srcs = glob(["training/*.py"]),
)

[
    cc_binary(
        name = name,
        srcs = [name + ".c"],
        linkopts = ["-Wl,--strip-all"],  # As for the shared runtime.
        deps = ["//:modelc_runtime"],
    )
    for name in [
        "run_model",
        "train_linear",
    ]
]

[
    genrule(
        name = name,
        # The compiler is a source, not a tool, so that Bazel does not build it a second time.
        srcs = [
            model,
            "//tools:modelc",
        ],
        outs = [name + ".mcx"],
        cmd = "$(location //tools:modelc) compile $(location %s) --arch x86-64-v3 -o $@" % model,
    )
    for name, model in MODELS.items()
]
