"""Installs conda-forge packages into a folder, on a machine that has no conda of any kind."""

import argparse
import asyncio
import os
from pathlib import Path

import rattler


async def install(cache: Path, prefix: Path, packages: list[str]) -> None:
    records = await rattler.solve(
        ["conda-forge"],
        packages,
        gateway=rattler.Gateway(cache_dir=cache / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=cache / "packages", show_progress=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cache", type=Path)
    parser.add_argument("prefix", type=Path)
    parser.add_argument("packages", nargs="+")
    args = parser.parse_args()
    asyncio.run(install(args.cache, args.prefix, args.packages))
    # rattler's threads outlive its calls, and can crash an interpreter that is shutting down.
    os._exit(0)


if __name__ == "__main__":
    main()
