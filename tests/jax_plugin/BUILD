load("//tools/build_rules:pytest.bzl", "pytest_files")

pytest_files(
    name = "jax_plugin",
    data = [
        "device_programs.py",
        "embedding_reference.py",
        "flax_loops.py",
        "platforms.py",
        "testdata/tables_v1.safetensors",
        "testdata/tables_v2.safetensors",
        "//backends/tpu:chips",
        "//examples:training_sources",
        "//python:package",
        "//tests:mpi",
    ],
    slow = [
        "test_embedding_checkpoints",
        "test_embeddings",
        "test_mpi",
        "test_results",
        "test_workloads",
    ],
)
