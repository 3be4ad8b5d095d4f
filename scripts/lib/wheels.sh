# shellcheck shell=bash
# Fetches the C++ libraries that their makers ship in Python wheels. Sourced by the scripts, after packages.sh.

# fetch_wheel PIN PROCESSOR FOLDER KEEP: creates or updates FOLDER, or fails and leaves it unchanged. The function KEEP
# is called with the unpacked wheel and a new folder, and moves the wanted files there.
fetch_wheel() (
  pin=$(dirname "${BASH_SOURCE[0]}")/$1
  cmp --quiet "$pin" "$3/pin.txt" && [[ -d $3/include ]] && exit 0
  echo "Fetching $(grep -m 1 -o '^[a-z][^ ]*' "$pin")"
  python3 -m pip --version &>/dev/null || install_packages python3-pip
  mkdir -p "$3" && download=$(mktemp -d "$3.XXXXXX") || exit
  trap 'rm -rf "$download"' EXIT
  # Ask for a fixed Python version, so that one pinned hash works whichever Python is installed.
  python3 -m pip download --quiet --disable-pip-version-check --retries 1 --timeout 15 \
    --no-deps --only-binary=:all: --implementation cp --python-version 3.12 --platform "manylinux_2_28_$2" \
    --require-hashes --requirement "$pin" --dest "$download" &&
    python3 -m zipfile --extract "$download"/*.whl "$download" &&
    mkdir "$download/kept" &&
    "$4" "$download" "$download/kept" &&
    mv "$download"/*.dist-info/licenses "$download/kept" &&
    cp "$pin" "$download/kept/pin.txt" &&
    rm -rf "${3:?}" &&
    mv "$download/kept" "$3"
)

keep_cudnn_frontend() { mv "$1/include" "$2"; }
# fetch_cudnn_frontend FOLDER: always takes the x86-64 wheel, because the headers are the same for every processor.
fetch_cudnn_frontend() { fetch_wheel cudnn-frontend.txt x86_64 "$1" keep_cudnn_frontend; }

keep_arrow() { mkdir "$2/lib" && mv "$1/pyarrow/include" "$2" && mv "$1"/pyarrow/lib{arrow,parquet}.so.* "$2/lib"; }
# fetch_arrow FOLDER
fetch_arrow() { fetch_wheel arrow.txt "$(uname -m)" "$1" keep_arrow; }
