"""Configures lit, which supplies `config` and `lit_config`."""
# ruff: noqa: F821

import lit.formats

config.name = "modelc"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.test_exec_root = lit_config.params["scratch"]
config.environment["PATH"] = f"{lit_config.params['tools']}:/usr/lib/llvm-22/bin:/usr/bin"
config.environment["MODELC_ASSERTIONS"] = "1"
