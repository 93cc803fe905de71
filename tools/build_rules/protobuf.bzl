"""Compiles a .proto file with the system's protoc."""

load("@rules_cc//cc:defs.bzl", "cc_library")

def proto_cc_library(name, src, imports = {}, has_text_form = False, **kwargs):
    """A C++ library, whose header is PACKAGE/STEM.pb.h.

    Args:
      name: the library's name.
      src: the .proto file.
      imports: maps each file of its folder that it imports to that file's library.
      has_text_form: whether it is on all of Protobuf, which the runtime lacks, or on protobuf-lite.
      **kwargs: for the library.
    """
    stem = src.split(":")[-1].removesuffix(".proto")
    native.genrule(
        name = name + "_sources",
        srcs = [src] + imports.keys(),
        outs = [stem + ".pb.h", stem + ".pb.cc"],
        cmd = "/usr/bin/protoc -I$$(dirname {0}) --cpp_out={1}$(RULEDIR) {0}".format(
            "$(location %s)" % src,
            "" if has_text_form else "lite:",
        ),
    )
    cc_library(
        name = name,
        srcs = [stem + ".pb.cc"],
        hdrs = [stem + ".pb.h"],
        copts = ["-w"],
        deps = imports.values() + ["//third_party:protobuf" + ("" if has_text_form else "_lite")],
        **kwargs
    )
