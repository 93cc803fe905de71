load(":native_module.bzl", "native_module")

package(default_visibility = ["//visibility:public"])

exports_files(["exports.lds"])

native_module(name = "modelc/_native.abi3.so")

# What the wheel holds, but for the command, which //distribution adds. In runfiles, python/ is a
# folder for PYTHONPATH.
filegroup(
    name = "package",
    srcs = [
        "modelc/_native.abi3.so",
        "modelc/py.typed",
    ] + glob(
        [
            "**/*.py",
            "**/*.pyi",
        ],
        exclude = ["modelc/__main__.py"],
    ),
)

# Python with the package on its path: tools/bazel run //python:python -- script.py
sh_binary(
    name = "python",
    srcs = ["run_python.sh"],
    data = [":package"],
)
