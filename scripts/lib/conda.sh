# shellcheck shell=bash
# The conda environment in build/env, for accounts that cannot use apt. Sourced by packages.sh.

checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
conda_folder=$checkout/build/env

uses_conda() { [[ -f $conda_folder/wanted.txt ]]; }

# Prints the path of micromamba, mamba or conda, or fails. After `conda init` they are shell functions.
find_conda() {
  type -P micromamba || type -P mamba || type -P "${MAMBA_EXE:-}" || type -P conda || type -P "${CONDA_EXE:-}"
}

# Prints the compiler wrapper of a cluster's own Open MPI, or fails.
find_own_mpi() {
  local wrapper
  wrapper=$(type -P mpicxx) && [[ $wrapper != "$conda_folder"/* ]] &&
    "$wrapper" --showme:version &>/dev/null && echo "$wrapper"
}

# Puts the environment's tools and libraries first, for this script and what it starts.
activate_conda() {
  [[ $PATH != "$conda_folder/bin:"* ]] || return 0
  export PATH=$conda_folder/bin:$PATH CC=$conda_folder/bin/gcc CXX=$conda_folder/bin/g++
  export CMAKE_PREFIX_PATH=$conda_folder${CMAKE_PREFIX_PATH:+:$CMAKE_PREFIX_PATH}
  # Conda's linker sees its own, older C library, and not the system's folders, which a cluster's MPI or CUDA needs.
  export LDFLAGS="-Wl,--allow-shlib-undefined ${LDFLAGS:-}"
}

# update_conda WITH_CUDA: creates or updates the environment. An existing one keeps its choice of MPI, and its CUDA.
update_conda() {
  local wanted conda files=("$checkout/environment.yml") left_out='^$' marker=$conda_folder/wanted.txt
  if $1 || grep -qs cuda-nvcc "$marker"; then files+=("$checkout/environment-cuda.yml"); fi
  # Leave out conda's Open MPI if the cluster has its own, because conda's library would shadow it.
  if uses_conda; then
    grep -q openmpi "$marker" || left_out=openmpi
  elif find_own_mpi >/dev/null; then
    left_out=openmpi
  fi
  wanted=$(sed '1,/^dependencies:/d' -s "${files[@]}" | sed 's/ *#.*//; s/^ *- //' | grep -v "$left_out")
  if ! uses_conda || [[ $(<"$marker") != "$wanted" ]]; then
    conda=$(find_conda) || { echo "error: $conda_folder needs micromamba, mamba or conda; put one on PATH" >&2 && exit 2; }
    local packages verb=create
    mapfile -t packages <<<"$wanted"
    if [[ -d $conda_folder/conda-meta ]]; then verb=install; fi
    echo "Installing the compiler and the libraries from conda-forge into $conda_folder" >&2
    "$conda" $verb --yes --quiet --prefix "$conda_folder" --override-channels --channel conda-forge "${packages[@]}" >&2
    if [[ -f $checkout/build/CMakeCache.txt ]]; then
      # Conda's files keep their old times, so the build would not notice them.
      activate_conda
      cmake --log-level=NOTICE "$checkout/build" >&2
      cmake --build "$checkout/build" --target clean >&2
    fi
    echo "$wanted" >"$marker"
  fi
  activate_conda
}
