"""Has Bazel build the native module when pip asks Hatchling for a wheel."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

NATIVE = "modelc/_native.abi3.so"
LICENSES = "modelc/licenses"


def build_native(root: Path, destination: Path, licenses: Path | None = None) -> None:
    """Writes the native module, and copies the licences of what it links to `licenses`."""
    # pip isolates this process with variables that would reach the set-up's own Python and pip.
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("PYTHON", "PIP_BUILD_", "_PIP_", "_PYPROJECT_HOOKS_"))
    }
    # With no server and an output base of its own, this leaves nothing behind but the shared
    # cache of actions, and does not disturb other builds of the same checkout.
    with tempfile.TemporaryDirectory(prefix="modelc-bazel-") as base:
        bazel = ["bash", "tools/bazel", "--batch", f"--output_base={base}"]
        build = ["build", "--experimental_convenience_symlinks=ignore"]
        targets = [f"//distribution:{NATIVE}", "//distribution:licenses"]
        subprocess.run([*bazel, *build, *targets], cwd=root, env=environment, check=True)
        (built,) = Path(base).glob("execroot/modelc/bazel-out/*/bin/distribution")
        destination.unlink(missing_ok=True)  # A process may have the old one mapped.
        subprocess.run(["llvm-strip-22", "-o", destination, built / NATIVE], check=True)
        destination.chmod(0o755)
        if licenses:
            shutil.copytree(built / "licenses", licenses, copy_function=shutil.copyfile)


class BazelHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        build_data.update(pure_python=False, tag="cp311-abi3-linux_x86_64")
        if version == "editable":
            build_native(root, root / "python" / NATIVE)
        else:
            self.staging = tempfile.TemporaryDirectory(prefix="modelc-wheel-")  # Gone at exit.
            staged = Path(self.staging.name, "native")
            licenses = Path(self.staging.name, "licenses")
            build_native(root, staged, licenses)
            build_data["force_include"].update({str(staged): NATIVE, str(licenses): LICENSES})
