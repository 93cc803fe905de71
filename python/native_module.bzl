"""Links the package's shared object."""

load("@rules_cc//cc:defs.bzl", "cc_binary")

def native_module(name, deps = []):
    """The compiler and the runtime, once, for the package, the JAX plugin and any further `deps`."""
    cc_binary(
        name = name,
        linkopts = [
            "-l:libzstd.a",
            "-Wl,--undefined-version",
            "-Wl,--version-script=$(location //python:exports.lds)",
        ],
        linkshared = True,
        deps = deps + [
            "//backends:devices",
            "//backends:targets",
            "//python:exports.lds",
            "//python/native:bindings",
            "//python/pjrt:plugin",
            "@debian_sources//:position_independent",
        ],
    )
