# shellcheck shell=bash
# Installs what is missing: Debian or Ubuntu packages where it can, and else conda-forge's. Sourced by the scripts.

# shellcheck source=scripts/lib/conda.sh
source "$(dirname "${BASH_SOURCE[0]}")/conda.sh"
if uses_conda; then activate_conda; fi

# Debian builds oneDNN with OpenCL, and its CMake package insists on the headers.
toolchain=(g++ cmake ninja-build ccache pkg-config libopenmpi-dev openmpi-bin libdnnl-dev ocl-icd-opencl-dev
  libcli11-dev libfmt-dev nlohmann-json3-dev zlib1g-dev libgtest-dev libgmock-dev
  libjpeg-dev libpng-dev libwebp-dev libtiff-dev libexif-dev libarchive-dev libisal-dev libprotobuf-dev protobuf-compiler
  libsentencepiece-dev libpcre2-dev libicu-dev libonnx-dev)

# try_apt PACKAGE...: installs those that are missing. If it cannot, it fails and leaves their names in `missing`.
try_apt() {
  local package as_root=()
  missing=()
  for package in "$@"; do
    [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  [[ ${#missing[@]} -eq 0 || -n ${LOCKSTEP_NO_INSTALL:-} ]] && return 0
  command -v apt-get >/dev/null || return 1
  if [[ $(id -u) -ne 0 ]]; then
    # Ask for a sudo password only from an administrator at a terminal. A cluster would report anyone else's attempt.
    if [[ -t 0 && " $(id -Gn) " =~ \ (sudo|admin|wheel)\  ]]; then as_root=(sudo); else as_root=(sudo --non-interactive); fi
    "${as_root[@]}" true 2>/dev/null || return 1
  fi

  echo "Installing ${missing[*]}" >&2
  # A stale list or an unreachable source fails the update, yet the install may still work.
  "${as_root[@]}" apt-get update -qq >&2 || true
  # Container images leave out /usr/share/doc, which is where jargon-text keeps its text.
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends \
    -o DPkg::Lock::Timeout=120 -o 'Dpkg::Options::=--path-include=/usr/share/doc/jargon-text/*' "${missing[@]}" >&2
}

# install_packages PACKAGE...: like try_apt, but exits on failure. Does nothing in a conda environment.
install_packages() {
  if uses_conda || try_apt "$@"; then return 0; fi
  echo "error: these Debian packages are missing and could not be installed: ${missing[*]}" >&2
  echo "Ask an administrator for them; or provide what they hold, and set LOCKSTEP_NO_INSTALL=1." >&2
  exit 2
}

# install_toolchain WITH_CUDA: installs the compiler and libraries. A build folder stays with apt or conda once chosen.
install_toolchain() {
  if [[ -n ${LOCKSTEP_NO_INSTALL:-} ]]; then return 0; fi
  if ! uses_conda && [[ -f $checkout/build/CMakeCache.txt ]]; then
    install_packages "${toolchain[@]}"
  elif uses_conda || [[ -n ${LOCKSTEP_CONDA:-} ]]; then
    update_conda "$1"
  elif ! try_apt "${toolchain[@]}"; then
    if find_conda >/dev/null; then
      update_conda "$1"
      return
    fi
    echo "error: the compiler and libraries cannot be installed with apt. Put micromamba, mamba or conda on PATH," \
      "which need no root; or ask an administrator for these Debian packages: ${missing[*]}" >&2
    exit 2
  fi
}

# Prints the folder for the scripts' Python environments: build in a checkout, and the user's cache once installed.
environments_folder() {
  if [[ -f $checkout/CMakeLists.txt ]]; then echo "$checkout/build"; else echo "${XDG_CACHE_HOME:-$HOME/.cache}/lockstep"; fi
}

# python_environment FOLDER REQUIREMENTS: makes or updates a virtual environment.
python_environment() {
  cmp --quiet "$2" "$1/requirements.txt" && return 0
  if ! python3 -c 'import ensurepip' 2>/dev/null; then install_packages python3 python3-venv; fi
  python3 -m venv "$1"
  "$1/bin/pip" install --quiet --requirement "$2" >&2
  cp "$2" "$1/requirements.txt"
}
