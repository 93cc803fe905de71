"""Generates C++ from TableGen."""

load("@rules_cc//cc:defs.bzl", "cc_library")
load("//third_party:system_library.bzl", "LLVM_ROOT")

def tablegen(name, src, outs, includes = [], tool = "mlir-tblgen"):
    """A library of generated textual headers.

    Args:
      name: the library's name.
      src: the main .td file.
      outs: maps each output file to the tool's flags that make it.
      includes: the project's .td files that `src` includes.
      tool: the generator. MLIR's is for dialects.
    """
    for out, flags in outs.items():
        native.genrule(
            name = out.replace(".", "_"),
            srcs = [src] + includes,
            outs = [out],
            cmd = "{root}/bin/{tool} {flags} -I. -I{root}/include $(location {src}) -o $@".format(
                root = LLVM_ROOT,
                tool = tool,
                flags = flags,
                src = src,
            ),
        )
    cc_library(name = name, textual_hdrs = outs.keys())
