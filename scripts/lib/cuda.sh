# shellcheck shell=bash
# Finds CUDA. Sourced by the scripts.

# Prints nvcc's path, or fails.
find_nvcc() {
  local candidate
  for candidate in "${CUDACXX:-}" nvcc "${CUDA_HOME:+$CUDA_HOME/bin/nvcc}" /usr/local/cuda/bin/nvcc; do
    [[ -n $candidate ]] && command -v "$candidate" && return 0
  done
  return 1
}

# The last test finds a GPU under WSL.
has_nvidia_card() {
  compgen -G '/dev/nvidia[0-9]*' >/dev/null || compgen -G '/proc/driver/nvidia/gpus/*' >/dev/null ||
    [[ -e /usr/lib/wsl/lib/libcuda.so.1 ]]
}

# is_configured_with_cuda BUILD
is_configured_with_cuda() { grep -qs -e ' -x cu ' "$1/compile_commands.json"; }
