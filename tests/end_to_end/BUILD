exports_files(["run_pytest.sh"])

[
    sh_test(
        name = test.removesuffix(".py"),
        size = "large",
        srcs = ["run_pytest.sh"],
        args = ["$(location %s)" % test],
        data = [
            test,
            "conftest.py",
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
    for test in glob(["test_*.py"])
]
