load("//tools/build_rules:pytest.bzl", "pytest_files")

pytest_files(
    name = "python",
    data = [
        "programs.py",
        "//backends/cuda/device:libcuda.so.1",
        "//backends/tpu:chips",
        "//examples:generate_gpt2.py",
        "//examples:tiny_cnn.onnx",
        "//python:package",
        "//tools:modelc",
    ],
)
