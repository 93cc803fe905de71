#!/usr/bin/env bash
# Runs a file of tests under Bazel. Those with //python:package in their data can import modelc.
set -euo pipefail
export ORT_DISABLE_TELEMETRY=1 JAX_PLATFORMS=cpu
# The peers only give expected values, and the tests already keep every core busy.
export OPENBLAS_NUM_THREADS=1 XLA_FLAGS=--xla_backend_optimization_level=0
export PYTHONPATH=$PWD/python:$PWD/tests:$PWD/tests/benchmarks:$PWD/examples:$PWD/examples/training
exec "$MODELC_PYTHON" -B -m pytest -q -p no:cacheprovider --rootdir=. --basetemp="$TEST_TMPDIR/pytest" \
  --junitxml="$XML_OUTPUT_FILE" "$@"
