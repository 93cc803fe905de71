"""Parses headers once for all the files that depend on them.

MLIR's take five seconds, which is four fifths of the time of a typical file. The result travels among
a library's headers, and each dependant starts from the last one that it finds there. One that finds
none starts from the standard library's, Abseil's and Protobuf's, which take three.
`features = ["-precompiled_headers"]` does without. That shows a missing #include, and is needed
wherever some files get macros of their own that should reach those headers.
"""

# buildifier: disable=native-cc-common
# buildifier: disable=native-cc-info
def _merged(deps):
    return cc_common.merge_cc_infos(cc_infos = [dep[CcInfo] for dep in deps])

def _last_in(deps):
    return [file for file in _merged(deps).compilation_context.headers.to_list() if file.extension == "pch"][-1:]

def _flags(ctx, deps):
    found = _last_in(deps)
    if not found or "precompiled_headers" in ctx.disabled_features:
        return []

    # Bazel ignores changes to a file that the compiler does not list as read. It is also the judge of
    # what is stale: Clang would refuse to go on after any update of the C library.
    return ["-include-pch", found[0].path, "-Xclang", "-module-file-deps", "-Xclang", "-fno-validate-pch"]

def _precompiled_flags_impl(ctx):
    added = [] if _last_in(ctx.attr.deps) else ctx.attr.fallback
    flags = " ".join(_flags(ctx, ctx.attr.deps + added))
    return [platform_common.TemplateVariableInfo({"PRECOMPILED": flags}), _merged(added)]

precompiled_flags = rule(
    implementation = _precompiled_flags_impl,
    doc = """Defines $(PRECOMPILED), the compiler's flags for a target with these `deps`.
    That target must also depend on this one, which stands for `fallback` if it is needed.""",
    attrs = {"deps": attr.label_list(), "fallback": attr.label_list()},
)

# buildifier: disable=native-cc-common
# buildifier: disable=native-cc-info
def _precompiled_library_impl(ctx):
    library = _merged(ctx.attr.deps)
    if "precompiled_headers" in ctx.disabled_features:
        return [library]
    context = library.compilation_context
    toolchain = ctx.toolchains["@bazel_tools//tools/cpp:toolchain_type"].cc
    features = cc_common.configure_features(ctx = ctx, cc_toolchain = toolchain)
    flags = cc_common.get_memory_inefficient_command_line(
        feature_configuration = features,
        action_name = "c++-compile",
        variables = cc_common.create_compile_variables(
            cc_toolchain = toolchain,
            feature_configuration = features,
            quote_include_directories = depset([".", ctx.bin_dir.path]),
            system_include_directories = context.system_includes,
            use_pic = True,
            user_compile_flags = ctx.fragments.cpp.copts + ctx.fragments.cpp.cxxopts + _flags(ctx, ctx.attr.deps),
        ),
    )
    source = ctx.actions.declare_file(ctx.label.name + ".pch.h")
    output = ctx.actions.declare_file(ctx.label.name + ".pch")
    ctx.actions.write(source, "".join(['#include "%s"\n' % header for header in ctx.attr.headers]))
    ctx.actions.run(
        executable = toolchain.compiler_executable,
        arguments = flags + ["-fpch-instantiate-templates", "-Xclang", "-fno-pch-timestamp"] +
                    ["-x", "c++-header", source.path, "-o", output.path],
        inputs = depset([source], transitive = [context.headers, toolchain.all_files]),
        outputs = [output],
        env = {"PWD": "/proc/self/cwd"},  # It records absolute paths, and these hold in any sandbox.
        use_default_shell_env = True,
        mnemonic = "CppPrecompile",
    )
    files = depset([source, output])
    own = CcInfo(compilation_context = cc_common.create_compilation_context(headers = files))
    return [DefaultInfo(files = files), cc_common.merge_cc_infos(cc_infos = [library, own])]

precompiled_library = rule(
    implementation = _precompiled_library_impl,
    doc = "Its `deps`, with some of their headers parsed already.",
    attrs = {"deps": attr.label_list(), "headers": attr.string_list()},
    fragments = ["cpp"],
    toolchains = ["@bazel_tools//tools/cpp:toolchain_type"],
)
