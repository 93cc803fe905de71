"""The package as a whole: its command, and what it brings into a process."""

import subprocess
import sys


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=False)


def test_the_command_runs_a_model():
    done = python("-m", "modelc", "run", "examples/tiny_cnn.onnx")
    assert done.returncode == 0, done.stderr
    assert "f32[1x10]" in done.stdout


def test_the_command_keeps_its_exit_statuses():
    done = python("-m", "modelc", "run", "--bogus")
    assert done.returncode == 2
    assert done.stderr.startswith("modelc: run has no flag --bogus")
