"""The modelc command."""

import os
import signal
import sys

from modelc import _native


def main() -> int:
    # Python's own handlers would wait for the command to end.
    for number in (signal.SIGINT, signal.SIGPIPE):
        signal.signal(number, signal.SIG_DFL)
    return _native.main(list(map(os.fsencode, sys.argv[1:])))


if __name__ == "__main__":
    sys.exit(main())
