load("//tools/build_rules:pytest.bzl", "pytest_files")

exports_files(["run_pytest.sh"])

pytest_files(
    name = "end_to_end",
    data = [
        "onnx_models.py",
        "random_onnx.py",
        "random_steps.py",
        "support.py",
        "xla.py",
        "//:docs/onnx.md",
        "//:libmodelc_runtime.so",
        "//backends/tpu:chips",
        "//compiler/frontend/onnx:operator_table",
        "//examples:linear_step.mcx",
        "//examples:run_model",
        "//examples:sweep_tpu.py",
        "//examples:tiny_cnn.onnx",
        "//examples:train_linear",
        "//examples:training_sources",
        "//tests:modelc_runtime.py",
        "//tests:ptxas.py",
        "//tests/benchmarks:big_weights",
        "//tools:modelc",
    ],
)
