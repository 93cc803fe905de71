# The wheel's shared object. It has the command as well as the package, so that the wheel holds LLVM
# only once. This is the one place where the two meet.

load("//python:native_module.bzl", "native_module")
load("//tools/build_rules:cc.bzl", "module")

module(
    name = "command",
    deps = ["//tools/cli:commands"],
    alwayslink = True,
)

native_module(
    name = "modelc/_native.abi3.so",
    deps = [":command"],
)

LINKED_PACKAGES = [
    "libabsl",
    "libprotobuf",
    "libxxhash",
    "libzstd",
    "llvm-22",
]

LINKED_SOURCES = [
    "libzip",
    "nanobind",
]

# The licences of the libraries that are linked in. The wheel and the release archive ship them.
genrule(
    name = "licenses",
    srcs = ["@%s//:LICENSE" % name for name in LINKED_SOURCES],
    outs = ["licenses/%s.copyright" % name for name in LINKED_PACKAGES + LINKED_SOURCES],
    cmd = " && ".join([
        "cp $(location @{0}//:LICENSE) $(RULEDIR)/licenses/{0}.copyright".format(name)
        for name in LINKED_SOURCES
    ] + [
        "cp /usr/share/doc/{0}-dev/copyright $(RULEDIR)/licenses/{0}.copyright".format(name)
        for name in LINKED_PACKAGES
    ]),
)
