"""A progress bar on standard error. In a log file, it is a line now and then."""

import shutil
import sys
import time

WIDTH = 20


class Progress:
    def __init__(self, title: str, total: int, done: int = 0) -> None:
        self.title, self.total, self.first = title, total, done + 1
        self.on_terminal = sys.stderr.isatty()
        self.started = self.shown = time.monotonic()
        self.is_open = False

    def show(self, done: int, note: str = "") -> None:
        now = time.monotonic()
        is_due = now - self.shown > (0.1 if self.on_terminal else 10)
        if not is_due and self.first < done < self.total:
            return
        bar, clock = "#" * (WIDTH * done // self.total), ""
        if done == self.first:
            self.started = now  # That one included compiling.
        else:
            left = round((now - self.started) / (done - self.first) * (self.total - done))
            clock = f", {left // 3600}:{left // 60 % 60:02}:{left % 60:02} left"
        line = f"{self.title} [{bar:{WIDTH}}] {done}/{self.total}{clock}  {note}"
        if self.on_terminal:
            line = f"\r{line[: shutil.get_terminal_size().columns - 1]}\033[K"
        print(line, end="" if self.on_terminal else "\n", file=sys.stderr, flush=True)
        self.shown, self.is_open = now, self.on_terminal

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        if self.is_open:
            print(file=sys.stderr)
