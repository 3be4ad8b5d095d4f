# shellcheck shell=bash
# Finds CUDA and fetches cuDNN's frontend headers. Sourced by the scripts, after packages.sh.

# Prints nvcc's path, or fails.
find_nvcc() {
  local candidate
  for candidate in "${CUDACXX:-}" nvcc "${CUDA_HOME:+$CUDA_HOME/bin/nvcc}" /usr/local/cuda/bin/nvcc; do
    [[ -n $candidate ]] && command -v "$candidate" && return 0
  done
  return 1
}

# The last is how a card shows under WSL.
has_nvidia_card() {
  compgen -G '/dev/nvidia[0-9]*' >/dev/null || compgen -G '/proc/driver/nvidia/gpus/*' >/dev/null ||
    [[ -e /usr/lib/wsl/lib/libcuda.so.1 ]]
}

# is_configured_with_cuda BUILD
is_configured_with_cuda() { grep -qs -e ' -x cu ' "$1/compile_commands.json"; }

# fetch_cudnn_frontend FOLDER: makes or updates FOLDER/include, or fails and leaves it as it was.
fetch_cudnn_frontend() (
  pin=$(dirname "${BASH_SOURCE[0]}")/cudnn-frontend.txt
  cmp --quiet "$pin" "$1/pin.txt" && [[ -f $1/include/cudnn_frontend.h ]] && exit 0
  echo "Fetching cuDNN's frontend headers"
  python3 -m pip --version &>/dev/null || install_packages python3-pip
  mkdir -p "$1" && download=$(mktemp -d "$1.XXXXXX") || exit
  trap 'rm -rf "$download"' EXIT
  # One fixed wheel, so that one hash serves every Python and processor.
  python3 -m pip download --quiet --disable-pip-version-check --retries 1 --timeout 15 \
    --no-deps --only-binary=:all: --implementation cp --python-version 3.12 --platform manylinux_2_28_x86_64 \
    --require-hashes --requirement "$pin" --dest "$download" &&
    python3 -m zipfile --extract "$download"/*.whl "$download" &&
    rm -rf "${1:?}"/{include,licenses} &&
    mv "$download/include" "$download"/*.dist-info/licenses "$1" &&
    cp "$pin" "$1/pin.txt"
)
