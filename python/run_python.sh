#!/usr/bin/env bash
# Runs the project's Python with the built package on its path, in the caller's folder.
set -euo pipefail
export PYTHONPATH=$(realpath -s "$0").runfiles/modelc/python${PYTHONPATH:+:$PYTHONPATH}
cd "${BUILD_WORKING_DIRECTORY:-.}"
exec "$MODELC_PYTHON" -B "$@"
