sh_test(
    name = "script_test",
    size = "small",
    srcs = ["//tests/end_to_end:run_pytest.sh"],
    args = ["$(location script_test.py)"],
    data = [
        "cases.py",
        "scoring.py",
        "script_test.py",
        "supervision.py",
    ],
)
