# Installs what the scripts in this folder need, saying what it does. Source it from Bash.
#
# Debian packages go to the system. Everything else goes to $MODELC_CACHE, in folders named after
# their contents, so changing a version installs afresh.

MODELC_ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
MODELC_CACHE=${MODELC_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/modelc}

say() { echo "modelc set-up: $*" >&2; }
die() { say "$@"; exit 1; }

# need_debian PACKAGE...
need_debian() {
  command -v dpkg-query >/dev/null || die "this needs Debian 12, with the packages $*"
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "run this as root, then try again: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  say "installing Debian packages: ${missing[*]}"
  mkdir -p "$MODELC_CACHE"
  (
    flock 9 # Bazel fetches its repositories all at once, and apt does not wait for itself.
    "${as_root[@]}" apt-get update -qq >&2
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
      apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
  ) 9>"$MODELC_CACHE/apt.lock"
}

# install_once NAME KEY FUNCTION [ARGUMENT...] calls FUNCTION with a folder to fill, unless an
# earlier call with the same KEY finished. It leaves the folder's path in $INSTALLED.
install_once() {
  INSTALLED=$MODELC_CACHE/$1-$(sha256sum <<<"$2" | cut -c1-12)
  [[ ! -e $INSTALLED/.complete ]] || return 0
  mkdir -p "$MODELC_CACHE"
  (
    flock 9
    [[ ! -e $INSTALLED/.complete ]] || exit 0
    rm -rf "$INSTALLED"
    "$3" "$INSTALLED" "${@:4}" >&2
    touch "$INSTALLED/.complete"
  ) 9>"$INSTALLED.lock"
}

install_debian_sources() {
  say "installing Debian's sources of ${*:2} into $1"
  mkdir -p "$1/apt/lists/partial"
  cd "$1/apt"
  # The machine's own mirrors, in a private list, so that its settings stay as they are.
  apt-get indextargets --no-release-info --format 'deb-src $(REPO_URI) $(RELEASE) $(COMPONENT)' \
    'Created-By: Packages' | grep -E ' bookworm(-security|-updates)? main$' | sort -u >sources.list
  local package apt=(apt-get -qq -o "Dir::Etc::SourceList=$PWD/sources.list" -o Dir::Etc::SourceParts=-
    -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD")
  "${apt[@]}" update || say "some of the mirrors have no sources"
  for package in "${@:2}"; do
    "${apt[@]}" source --only-source "$package"
    mv "$package"-*/ "../$package"
  done
  rm -rf "$1/apt"
  find "$1" -name 'BUILD*' -type f -delete # Bazel would take their folders for other packages.
}

# need_debian_sources PACKAGE... leaves each in a folder of its name, under $INSTALLED.
need_debian_sources() {
  need_debian dpkg-dev
  install_once sources "$* ${MODELC_SYSTEM_VERSIONS:-}" install_debian_sources "$@"
}

# Debian's own build is a shared library that needs OpenSSL and bzip2. This one needs only zlib.
libzip_options=(
  -DCMAKE_C_COMPILER=clang-22 -DCMAKE_BUILD_TYPE=Release -DCMAKE_INSTALL_LIBDIR=lib
  -DBUILD_SHARED_LIBS=OFF -DCMAKE_POSITION_INDEPENDENT_CODE=ON
  -DBUILD_{DOC,EXAMPLES,REGRESS,TOOLS}=OFF
  -DENABLE_{BZIP2,COMMONCRYPTO,GNUTLS,LZMA,MBEDTLS,OPENSSL}=OFF
)

install_libzip() {
  install_debian_sources "$1" libzip
  cd "$1"
  cmake -S libzip -B build -DCMAKE_INSTALL_PREFIX="$1" "${libzip_options[@]}"
  cmake --build build --parallel "$(nproc)" --target install
  cp libzip/LICENSE .
  rm -rf libzip build
}

# Leaves a static libzip in $INSTALLED: include/, lib/libzip.a and LICENSE.
need_libzip() {
  need_debian cmake dpkg-dev make
  install_once libzip "${libzip_options[*]} ${MODELC_SYSTEM_VERSIONS:-}" install_libzip
}

install_python() {
  say "installing the Python packages of tools/requirements.txt into $1"
  /usr/bin/python3 -m venv "$1"
  "$1/bin/pip" install --quiet --disable-pip-version-check -r "$MODELC_ROOT/tools/requirements.txt"
}

# Sets MODELC_PYTHON to an interpreter that has the packages of tools/requirements.txt.
need_python() {
  need_debian ca-certificates python3-venv
  install_once python "$(cat "$MODELC_ROOT/tools/requirements.txt")" install_python
  export MODELC_PYTHON=$INSTALLED/bin/python
}

install_pjrt_headers() {
  say "installing the PJRT headers of $2 into $1"
  "$MODELC_PYTHON" -m pip download --quiet --disable-pip-version-check --no-cache-dir --no-deps \
    --only-binary :all: --dest "$1" "$2"
  mkdir -p "$1/xla/pjrt/c"
  unzip -q -j "$1"/*.whl 'tensorflow/include/xla/pjrt/c/*.h' -d "$1/xla/pjrt/c"
  rm "$1"/*.whl
}

# Leaves XLA's headers of the PJRT C API in $INSTALLED/xla/pjrt/c. TensorFlow's wheel has them, and
# jaxlib's does not.
need_pjrt_headers() {
  local wheel=tensorflow-cpu==2.22.1
  need_debian unzip
  need_python
  install_once pjrt-headers "$wheel" install_pjrt_headers "$wheel"
}

install_conda() {
  say "installing ${*:2} from conda-forge into $1"
  "$MODELC_PYTHON" "$MODELC_ROOT/tools/install_conda_packages.py" "$MODELC_CACHE/conda" "$@"
}

# Sets BAZEL_PREFIX to a folder whose bin/ has Bazel and buildifier.
need_bazel() {
  local packages=(bazel==7.7.1 buildifier==8.5.1)
  need_python
  install_once bazel "${packages[*]}" install_conda "${packages[@]}"
  BAZEL_PREFIX=$INSTALLED
}
