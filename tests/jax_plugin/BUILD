[
    sh_test(
        name = test.removesuffix(".py"),
        size = "large",
        srcs = ["//tests/end_to_end:run_pytest.sh"],
        args = ["$(location %s)" % test],
        data = [
            test,
            "conftest.py",
            "flax_loops.py",
            "platforms.py",
            "//backends/tpu:chips",
            "//examples:training_sources",
            "//python:package",
        ],
    )
    for test in glob(["test_*.py"])
]
