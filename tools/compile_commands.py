"""Turns the output of `bazel aquery` into a compilation database for the current folder."""

import json
import sys
from pathlib import Path


def main() -> None:
    entries: dict[str, object] = {}
    for action in json.load(sys.stdin)["actions"]:
        # The checkout has no link to Bazel's external repositories but through bazel-out.
        arguments = [
            f"bazel-out/../../../{argument}" if argument.startswith("external/") else argument
            for argument in action["arguments"]
        ]
        source = arguments[arguments.index("-c") + 1]
        if not source.startswith("bazel-out/"):
            entry = {"directory": str(Path.cwd()), "file": source, "arguments": arguments}
            entries.setdefault(source, entry)
    json.dump(list(entries.values()), sys.stdout, indent=1)


if __name__ == "__main__":
    main()
