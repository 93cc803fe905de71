# Who may use what, as the table in docs/architecture.md says. Each is a visibility.

# Those that put the parts together.
package_group(
    name = "top",
    packages = [
        "//api/...",
        "//distribution/...",
        "//python/...",
        "//tests/...",
        "//tools/...",
    ],
)

package_group(
    name = "emitters",
    packages = [
        "//backends/cpu/codegen/...",
        "//backends/cuda/codegen/...",
        "//backends/tpu/codegen/...",
    ],
)

# For frontends, passes and the interpreter, which no back end may lean on.
package_group(
    name = "compiler_and_top",
    includes = [":top"],
    packages = ["//compiler/..."],
)

package_group(
    name = "above_dialects",
    includes = [
        ":compiler_and_top",
        ":emitters",
    ],
)

# For the artifact format, and the few files on which it stands.
package_group(
    name = "all_but_dialects",
    packages = [
        "-//dialects/...",
        "//...",
    ],
)

# For the executor and the devices.
package_group(
    name = "run_time",
    packages = [
        "-//compiler/...",
        "-//dialects/...",
        "//...",
    ],
)

# For the commands. They and the Python package are both users of //api, and never of each other.
package_group(
    name = "all_but_python",
    packages = [
        "-//api/...",
        "-//python/...",
        "public",
    ],
)
