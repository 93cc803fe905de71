"""Cross-compiles for AArch64 Linux."""

def _to_aarch64_impl(_settings, _attr):
    return {"//command_line_option:platforms": "//third_party/toolchain:aarch64"}

_to_aarch64 = transition(
    implementation = _to_aarch64_impl,
    inputs = [],
    outputs = ["//command_line_option:platforms"],
)

def _aarch64_binary_impl(ctx):
    output = ctx.actions.declare_file(ctx.label.name)
    ctx.actions.symlink(output = output, target_file = ctx.file.binary)
    return [DefaultInfo(files = depset([output]), runfiles = ctx.runfiles([output]))]

aarch64_binary = rule(
    implementation = _aarch64_binary_impl,
    doc = "A program or a shared library that needs no more than the runtime does, built for AArch64.",
    attrs = {"binary": attr.label(cfg = _to_aarch64, allow_single_file = True)},
)
