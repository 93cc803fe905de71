"""Puts measured figures into docs/performance.md, between `<!-- NAME -->` and `<!-- end -->`."""

import argparse
import re
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs/performance.md"


def add_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--write-docs", action="store_true", help=f"put the figures in {PAGE.name}")


def replace(name: str, text: str) -> None:
    section = re.compile(rf"(?<=<!-- {name} -->\n).*?<!-- end -->", re.DOTALL)
    page, count = section.subn(lambda _: f"\n{text}\n\n<!-- end -->", PAGE.read_text())
    if count != 1:
        raise SystemExit(f"{PAGE} should have one section marked <!-- {name} -->")
    PAGE.write_text(page)


def show(args: argparse.Namespace, name: str, text: str) -> None:
    print(text, end="\n\n", flush=True)
    if args.write_docs:
        replace(name, text)
