import pytest

pytest.register_assert_rewrite("support")

from qemu import ModelcOnQemu  # noqa: E402
from support import Modelc  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--on-qemu", metavar="ARCH", help="run the CPU's models on AArch64")


@pytest.fixture
def modelc(tmp_path, request):
    arch = request.config.getoption("--on-qemu")
    return ModelcOnQemu(tmp_path, arch) if arch else Modelc(tmp_path)
