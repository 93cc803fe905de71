load("@rules_cc//cc:defs.bzl", "cc_binary")

package(default_visibility = ["//visibility:public"])

# The compiler and the runtime, once, for the package, the JAX plugin and the command.
cc_binary(
    name = "modelc/_native.abi3.so",
    linkopts = [
        "-l:libzstd.a",
        "-Wl,--undefined-version",
        "-Wl,--version-script=$(location exports.lds)",
    ],
    linkshared = True,
    deps = [
        "exports.lds",
        "//backends:devices",
        "//backends:targets",
        "//python/native:bindings",
        "//python/pjrt:plugin",
        "@debian_sources//:position_independent",
    ],
)

# What the wheel holds. In runfiles, python/ is a folder for PYTHONPATH.
filegroup(
    name = "package",
    srcs = [
        "modelc/_native.abi3.so",
        "modelc/py.typed",
    ] + glob([
        "**/*.py",
        "**/*.pyi",
    ]),
)

# Python with the package on its path: tools/bazel run //python:python -- script.py
sh_binary(
    name = "python",
    srcs = ["run_python.sh"],
    data = [":package"],
)
