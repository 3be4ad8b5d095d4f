"""Alternates `lockstep bench` with the same training step in PyTorch, on the same cores, and prints a table."""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import Any

from models import Config, read_config

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
LOCKSTEP = str(ROOT / "build" / "lockstep")

# The shipped config of each workload, and changes to its model.
WORKLOADS: dict[str, tuple[str, Config]] = {
    "resnet50": ("resnet50_fake.json", {}),
    "gpt2": ("gpt2_fake.json", {"context": 256}),
}


def run_json(command: list[str]) -> dict[str, Any]:
    # Lets PyTorch put its tensors in huge pages, as Lockstep does.
    environment = {**os.environ, "THP_MEM_ALLOC_ENABLE": "1"}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    if done.returncode != 0:
        sys.exit(f"error: {' '.join(command)} failed:\n{done.stderr}")
    result: dict[str, Any] = json.loads(done.stdout)
    return result


def compare(config_file: str, precision: str, options: argparse.Namespace) -> list[str]:
    """The table's cells: both step times, the ratio with its range over the rounds, and both peak memories."""
    steps, threads = str(options.steps), str(options.threads)
    ours, theirs = [], []
    for _ in range(options.rounds):
        flags = ["--device", "cpu", "--precision", precision, "--steps", steps, "--threads", threads]
        ours.append(run_json([LOCKSTEP, "bench", config_file, *flags]))
        theirs.append(run_json([sys.executable, str(HERE / "torch_bench.py"), config_file, precision, steps, threads]))

    ratios = [their["step_seconds"] / our["step_seconds"] for our, their in zip(ours, theirs, strict=True)]
    return [
        *(f"{statistics.median(run['step_seconds'] for run in runs):.3f} s" for runs in (ours, theirs)),
        f"{statistics.median(ratios):.2f} x ({min(ratios):.2f} to {max(ratios):.2f})",
        *(f"{max(run['peak_memory_bytes'] for run in runs) / 2**30:.2f} GiB" for runs in (ours, theirs)),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    parser.add_argument("--workload", choices=WORKLOADS, action="append", help="default: all")
    parser.add_argument("--precision", choices=["f32", "bf16"], action="append", help="default: those the CPU has")
    parser.add_argument("--rounds", type=int, default=3, help="turns that each program takes (default: 3)")
    parser.add_argument("--steps", type=int, default=5, help="timed steps in a turn (default: 5)")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)), help="default: all")
    options = parser.parse_args()

    automatic = run_json([LOCKSTEP, "plan", str(ROOT / "configs" / "smoke_resnet.json"), "--json"])["precision"]
    cpu = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or ["unknown CPU"]
    print(f"{cpu[0]}, {options.threads} threads, PyTorch {version('torch')}\n")
    print("| Work | Precision | Lockstep | PyTorch | Speed-up | Lockstep's peak | PyTorch's peak |")
    print("|---|---|---|---|---|---|---|")
    for name in options.workload or WORKLOADS:
        file, changes = WORKLOADS[name]
        config = read_config(ROOT / "configs" / file)
        config["model"].update(changes)
        with tempfile.NamedTemporaryFile("w", suffix=".json") as config_file:
            json.dump(config, config_file)
            config_file.flush()
            for precision in options.precision or dict.fromkeys(["f32", automatic]):
                print(
                    "|", " | ".join([name, precision, *compare(config_file.name, precision, options)]), "|", flush=True
                )


if __name__ == "__main__":
    main()
