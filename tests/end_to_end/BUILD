load("//tools/build_rules:pytest.bzl", "pytest_files")

package(default_visibility = ["//tests/fuzz:__pkg__"])

exports_files(["run_pytest.sh"])

SUPPORT = [
    "node_cases.py",
    "onnx_models.py",
    "onnx_nodes.py",
    "qemu.py",
    "random_onnx.py",
    "random_steps.py",
    "support.py",
    "xla.py",
    "//tools:modelc",
]

pytest_files(
    name = "end_to_end",
    data = SUPPORT + glob(["testdata/*"]) + [
        "collectives.py",
        "oversized.py",
        "//:docs/models.md",
        "//:libmodelc_runtime.so",
        "//:pyproject.toml",
        "//backends/tpu:chips",
        "//compiler/frontend/onnx:operator_table",
        "//examples:linear_step.mcx",
        "//examples:run_model",
        "//examples:sweep_tpu.py",
        "//examples:tables.textproto",
        "//examples:tiny_cnn.onnx",
        "//examples:train_linear",
        "//examples:training_sources",
        "//tests:modelc_runtime.py",
        "//tests:mpi",
        "//tests:ptxas.py",
        "//tests/benchmarks:tested_sources",
        "//tools:fit_costs.py",
    ],
    slow = [
        "test_attention",
        "test_cuda",
        "test_onnx_operators",
        "test_training",
    ],
)

# The CPU's cases once more, on the AArch64 runtime under qemu. They are those that test kernels. What
# an operator expands to is the same on every processor, and //tests/differential:aarch64_test covers
# the ops that it expands to.
[
    sh_test(
        name = name,
        size = "large",
        srcs = ["run_pytest.sh"],
        args = ["$(location test_%s.py)" % file for file in files] + [
            "--on-qemu=" + arch,
            "-k 'not tpu and not cuda and not the_docs'",
        ],
        data = SUPPORT + ["test_%s.py" % file for file in files] + [
            "conftest.py",
            "//tests/aarch64",
        ],
        tags = tags,
    )
    for name, arch, files, tags in [
        (
            "aarch64",
            "aarch64",
            [
                "bf16",
                "onnx_attention",
                "onnx_microsoft",
                "onnx_models",
                "stablehlo_math",
            ],
            ["slow"],
        ),
        (
            "aarch64_extensions",
            "aarch64+i8mm+bf16",
            [
                "bf16",
                "onnx_microsoft",
            ],
            ["slow"],
        ),
        (
            "aarch64_operators",
            "aarch64",
            ["onnx_operators"],
            ["manual"],
        ),
    ]
]
