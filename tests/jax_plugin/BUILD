load("//tools/build_rules:pytest.bzl", "pytest_files")

pytest_files(
    name = "jax_plugin",
    data = [
        "flax_loops.py",
        "platforms.py",
        "//backends/tpu:chips",
        "//examples:training_sources",
        "//python:package",
    ],
)
