import pytest


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """Each test starts with an empty compile cache of its own, and LLVM compiles every kernel."""
    monkeypatch.delenv("MODELC_KERNEL_CACHE", raising=False)
    monkeypatch.setenv("MODELC_COMPILE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(params=["cpu", "cuda", "tpu"])
def where(request):
    """The keywords of modelc.compile for each target."""
    return {"target": request.param, "emulate": request.param == "cuda", "precision": "f32"}
