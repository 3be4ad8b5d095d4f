"""Gives clang-tidy one g++ command for each source file or batch of them; for a .cu file, the simulated card's.

Usage: tidy_commands.py BUILD OUTPUT FILE...
Writes OUTPUT/compile_commands.json, and prints the files in it, each ended by a NUL.
"""

import json
import re
import sys
from pathlib import Path

Entry = dict[str, str]


def is_nvcc(entry: Entry) -> bool:
    return " -x cu " in entry["command"]


def sources_of(unit: Path) -> list[Path]:
    if unit.parent.name != "Unity":
        return [unit]
    return [Path(source).resolve() for source in re.findall(r'#include "(.+)"', unit.read_text())]


def main(build: str, output: str, *files: str) -> None:
    entries: list[Entry] = json.loads(Path(build, "compile_commands.json").read_text())
    by_unit = {Path(entry["file"]).resolve(): entry for entry in entries if not is_nvcc(entry)}
    unit_of = {source: unit for unit in by_unit for source in sources_of(unit)}
    chosen = {unit: by_unit[unit] for file in files if (unit := unit_of.get(Path(file).resolve()))}

    if left_out := [file for file in files if Path(file).resolve() not in unit_of]:
        has_cuda = any(map(is_nvcc, entries))
        if unbuilt := [file for file in left_out if has_cuda or not re.search("cuda|cudnn|gpusim", file)]:
            sys.exit(f"error: no target compiles these with g++, so they cannot be linted: {' '.join(unbuilt)}")
        print(f"notice: this build has no CUDA, so clang-tidy skips {len(left_out)} files", file=sys.stderr)

    Path(output).mkdir(exist_ok=True)
    Path(output, "compile_commands.json").write_text(json.dumps(list(chosen.values()), indent=1))
    print(*chosen, sep="\0", end="\0")


if __name__ == "__main__":
    main(*sys.argv[1:])
