"""The time and memory that indexing a folder like ImageNet's takes, with and without `data.index_cache`."""

import json
import os
import random
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from programs import reading_command, run

CLASSES = 1000
FILE_BYTES = 110_000


def write_files(folder: Path, count: int) -> None:
    """Writes sparse files, which take an inode each and no space. That is enough, because indexing opens no file."""
    chance = random.Random(0)
    for label in range(min(CLASSES, count)):
        synset = f"n{1440764 + 9973 * label:08}"
        (folder / synset).mkdir(parents=True)
        for number in chance.sample(range(max(100_000, count)), len(range(label, count, CLASSES))):
            with open(folder / synset / f"{synset}_{number}.JPEG", "wb", buffering=0) as file:
                file.truncate(FILE_BYTES)
    # Sync now, or the kernel would write the files back while Lockstep is timed.
    os.sync()


def measure(command: list[str], expected_log: str) -> tuple[float, int]:
    """Returns the wall time and peak memory in bytes of the whole process."""
    start = time.perf_counter()
    done = run(command)
    seconds = time.perf_counter() - start
    if expected_log not in done.stderr:
        sys.exit(f'error: the log does not say "{expected_log}":\n{done.stderr}')
    return seconds, json.loads(done.stdout)["peak_memory_bytes"]


def print_index_costs(count: int, rounds: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder, cache = Path(scratch) / "images", Path(scratch) / "cache"
        write_files(folder, count)
        plain = reading_command(folder, batch_size=1, steps=1)
        caching = [*plain, "--set", f"data.index_cache={cache}"]
        cases = {
            "Built": (plain, "indexed in"),
            "Built and cached": (caching, "indexed in"),
            "From the cache": (caching, "from the cached index"),
        }
        results: dict[str, list[tuple[float, int]]] = {title: [] for title in cases}
        for _ in range(rounds):
            for title, (command, expected_log) in cases.items():
                results[title].append(measure(command, expected_log))
            shutil.rmtree(cache)

    print(f"\n{count:,} files in {min(CLASSES, count):,} classes, just written, so the kernel may remember them\n")
    print("| Index | Time, with start-up | Peak memory |")
    print("|---|---|---|")
    for title, runs in results.items():
        seconds, peaks = zip(*runs, strict=True)
        spread = f"{statistics.median(seconds):.2f} s ({min(seconds):.2f} to {max(seconds):.2f})"
        print(f"| {title} | {spread} | {max(peaks) / 1e6:.0f} MB |", flush=True)
