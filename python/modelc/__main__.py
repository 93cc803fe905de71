"""The modelc command, which the installed shared object exports beside the native module."""

import ctypes
import os
import signal
import sys

from modelc import _native


def main() -> int:
    # Python's own handlers would wait for the command to end.
    for number in (signal.SIGINT, signal.SIGPIPE):
        signal.signal(number, signal.SIG_DFL)
    arguments = [os.fsencode(argument) for argument in sys.argv[1:]]
    command = ctypes.CDLL(_native.__file__).modelc_command
    return int(command(len(arguments), (ctypes.c_char_p * len(arguments))(*arguments)))


if __name__ == "__main__":
    sys.exit(main())
