"""Runs clang-tidy on each file that a target compiles, so that Bazel caches the results."""

def _headers(target, ctx):
    deps = getattr(ctx.rule.attr, "deps", []) + getattr(ctx.rule.attr, "implementation_deps", [])

    # buildifier: disable=native-cc-info
    return [each[CcInfo].compilation_context.headers for each in [target] + deps if CcInfo in each]

def _clang_tidy_impl(target, ctx):
    sources = {file.path: file for file in getattr(ctx.rule.files, "srcs", []) if file.is_source}
    stamps = []
    for action in target.actions:
        if action.mnemonic != "CppCompile":
            continue
        flags = action.argv[1:action.argv.index("-c")]
        source = sources.get(action.argv[len(flags) + 2])
        if not source:
            continue
        stamps.append(ctx.actions.declare_file("_tidy/%s/%s.passed" % (ctx.label.name, source.path)))
        ctx.actions.run_shell(
            command = 'clang-tidy-22 --quiet "${@:2}" && touch "$1"',
            arguments = [stamps[-1].path, "--load=" + ctx.file._plugin.path, source.path, "--"] + flags,
            inputs = depset(
                [ctx.file._config, ctx.file._plugin] + ctx.rule.files.srcs,
                transitive = _headers(target, ctx),
            ),
            outputs = stamps[-1:],
            use_default_shell_env = True,
            mnemonic = "ClangTidy",
            progress_message = "Checking " + source.path,
        )
    return [OutputGroupInfo(clang_tidy = depset(stamps))]

clang_tidy = aspect(
    implementation = _clang_tidy_impl,
    attrs = {
        "_config": attr.label(default = "//:.clang-tidy", allow_single_file = True),
        "_plugin": attr.label(default = ":own_code.so", allow_single_file = True),
    },
)
