"""Measures a run's overheads: start-up, saving checkpoints, and memory growth over time."""

import itertools
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from programs import LOCKSTEP, ROOT


def logged_steps(config: str, settings: list[str], *flags: str) -> Iterator[tuple[float, int]]:
    """Yields, for each logged step, the seconds since the launch and the resident bytes."""
    command = [LOCKSTEP, "train", str(ROOT / "configs" / config), "--device=cpu", *flags]
    began = time.perf_counter()
    with subprocess.Popen(
        [*command, *(f"--set={each}" for each in settings)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        for line in process.stderr or []:
            if re.match(r"step \S+  loss", line):
                pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
                yield time.perf_counter() - began, 4096 * pages
    if process.returncode != 0:
        sys.exit(f"error: {' '.join(command)} failed")


def gaps_between(steps: Iterator[tuple[float, int]]) -> list[float]:
    return [later - earlier for earlier, later in itertools.pairwise([0, *(seconds for seconds, _ in steps)])]


def seconds_to_copy(size: int) -> float:
    source, target = b"x" * size, memoryview(bytearray(b"y") * size)
    began = time.perf_counter()
    target[:] = source
    return time.perf_counter() - began


def print_overheads() -> None:
    first, *steady = gaps_between(logged_steps("resnet50_fake.json", ["train.steps=4", "train.log_every=1"]))
    print(f"\nResNet-50's first step ends {first:.2f} s after the launch; a steady one takes {min(steady):.2f} s")

    every = 20
    for background in ("true", "false"):
        with tempfile.TemporaryDirectory() as folder:
            job = ["model.context=8", "train.batch_size=1", f"train.steps={2 * every + 1}", "train.log_every=1"]
            job += [f"checkpoint.every_steps={every}", f"checkpoint.async={background}", "checkpoint.keep=1"]
            # Train on one thread, so that the checkpoint writer has a core of its own.
            gaps = gaps_between(logged_steps("gpt2_fake.json", job, "--threads=1", "--output", folder))
            size = sum(file.stat().st_size for file in Path(folder).glob("checkpoints/*/*"))
        pauses = " and ".join(f"{gaps[step] - statistics.median(gaps):.2f} s" for step in (every, 2 * every))
        print(f"With async {background}, GPT-2's first two checkpoints hold training up for {pauses}")
    print(f"Copying their {size / 1e9:.2f} GB in memory takes {seconds_to_copy(size):.2f} s", flush=True)

    with tempfile.TemporaryDirectory() as folder:
        job = ["train.steps=10001", "train.batch_size=4", "train.eval_every=500", "checkpoint.every_steps=500"]
        sizes = [size / 2**20 for _, size in logged_steps("smoke_resnet.json", job, "--output", folder)]
    print(f"A small ResNet holds {sizes[99]:.2f} MiB at step 1,000 and {sizes[999]:.2f} MiB at step 10,000")
