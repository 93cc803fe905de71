[
    sh_test(
        name = test.removesuffix(".py"),
        size = "large",
        srcs = ["//tests/end_to_end:run_pytest.sh"],
        args = ["$(location %s)" % test],
        data = [
            test,
            "conftest.py",
            "programs.py",
            "//backends/cuda/device:libcuda.so.1",
            "//examples:generate_gpt2.py",
            "//examples:tiny_cnn.onnx",
            "//python:package",
        ],
    )
    for test in glob(["test_*.py"])
]
