#!/usr/bin/env bash
# Uses the release archive as docs/c-api.md says to: try_archive.sh commands|c|cmake|csharp|bazel
# tools/test_release puts this file beside modelc/, the unpacked archive, and a copy of examples/.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"
prefix=$PWD/modelc
export PATH=$prefix/bin:$PATH PKG_CONFIG_PATH=$prefix/lib/pkgconfig

# prints PATTERN COMMAND...
prints() {
  local printed
  printed=$("${@:2}")
  grep -E "$1" <<<"$printed" || { echo "expected '$1' from $2, but got: $printed" >&2 && false; }
}

# What the examples find, for an image that is all 0.5 and for the data of linear_step.mlir.
class='class 0 has probability 0\.0'
weights='weights: 1\.00 2\.00 3\.00 4\.00'

try_commands() {
  if ldd "$prefix"/{bin/*,lib/*.so} | grep '=>' | grep -vE 'lib(c|m|z|gcc_s|stdc\+\+)\.so.* => /'; then
    echo "a minimal system may lack those libraries" >&2 && false
  fi
  grep -q Redistribution "$prefix/share/doc/modelc/libzip.copyright"
  modelc compile examples/tiny_cnn.onnx -o tiny_cnn.mcx
  modelc compile examples/linear_step.mlir -o linear_step.mcx
  modelc compile examples/tiny_cnn.onnx -o libtiny_cnn.a --header tiny_cnn.h
  prints 'f32\[1x10\]' modelc run tiny_cnn.mcx
  modelc check examples/tiny_cnn.onnx
  modelc check examples/tiny_cnn.onnx --target tpu
  modelc check examples/tiny_cnn.onnx --target cuda --emulate
  prints 'func.func' modelc-opt --graph-simplify <<<'func.func @main() { return }'
}

try_c() {
  cc examples/train_linear.c $(pkg-config --cflags --libs modelc) -Wl,-rpath,"$prefix/lib" -o shared
  prints "$weights" ./shared linear_step.mcx
  cc examples/train_linear.c $(pkg-config --cflags modelc) \
    -Wl,-Bstatic $(pkg-config --libs modelc) -Wl,-Bdynamic -lstdc++ -lm -o static
  prints "$weights" ./static linear_step.mcx
}

try_cmake() {
  cmake -S examples/hosts/cmake -B cmake -DCMAKE_PREFIX_PATH="$prefix" >/dev/null
  cmake --build cmake >/dev/null
  prints "$class" cmake/classify tiny_cnn.mcx
  prints "$weights" cmake/train
}

try_csharp() {
  mcs -warnaserror examples/hosts/csharp/*.cs -out:train.exe
  LD_LIBRARY_PATH=$prefix/lib mono train.exe linear_step.mcx >train.txt
  prints "$weights" cat train.txt
  prints '^5000 steps: from ([1-9][0-9]*) to \1 bytes live' cat train.txt
}

# The arguments are Bazel's command line, as far as `run`.
try_bazel() {
  cd examples/hosts/bazel
  prints "$class.*, $weights" "$@" --override_repository=modelc="$prefix" //:two_models
}

"try_$1" "${@:2}"
echo "$1: passed"
