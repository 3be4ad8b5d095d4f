# shellcheck shell=bash
# Installs Debian or Ubuntu packages, and only the missing ones. Sourced by the scripts.

install_packages() {
  local missing=() package as_root=()
  if ! command -v dpkg-query >/dev/null || ! command -v apt-get >/dev/null; then
    [[ -n ${LOCKSTEP_NO_INSTALL:-} ]] && return 0
    echo "error: there is no apt here. Install what these Debian packages hold, then set LOCKSTEP_NO_INSTALL=1: $*" >&2
    exit 2
  fi
  for package in "$@"; do
    [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  [[ ${#missing[@]} -eq 0 || -n ${LOCKSTEP_NO_INSTALL:-} ]] && return 0

  echo "Installing ${missing[*]}" >&2
  if [[ $(id -u) -ne 0 ]]; then
    # With no terminal nobody could type a password, so sudo must not ask for one.
    if [[ -t 0 ]]; then as_root=(sudo); else as_root=(sudo --non-interactive); fi
  fi
  # A stale list or an unreachable source fails the update, yet the install may still work.
  "${as_root[@]}" apt-get update -qq >&2 || true
  # Container images leave out /usr/share/doc, which is where jargon-text keeps its text.
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends \
    -o DPkg::Lock::Timeout=120 -o 'Dpkg::Options::=--path-include=/usr/share/doc/jargon-text/*' "${missing[@]}" >&2 &&
    return 0
  echo "error: these packages are missing and could not be installed. Ask an administrator to run:" >&2
  echo "  apt-get install ${missing[*]}" >&2
  exit 2
}

# python_environment FOLDER REQUIREMENTS: makes or updates a virtual environment.
python_environment() {
  cmp --quiet "$2" "$1/requirements.txt" && return 0
  install_packages python3 python3-venv
  python3 -m venv "$1"
  "$1/bin/pip" install --quiet --requirement "$2" >&2
  cp "$2" "$1/requirements.txt"
}
