"""Alternates `lockstep bench` with the same training step in PyTorch, on the same cores, and prints a table.

The workloads `images` (decoding and augmenting, against torchvision), `index` (a folder of ImageNet's size), `generate`
and `reformer` (against transformers), `tokenize` (against tokenizers) and `translate` (the German-English example,
whole) run only when they are named. They write under TMPDIR.
"""

import argparse
import json
import os
import re
import statistics
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from image_bench import print_image_rates
from index_bench import print_index_costs
from models import Config, read_config
from programs import HERE, LOCKSTEP, ROOT, run_json, speed_up
from sequence_bench import print_reformer, print_translation
from text_bench import print_generation_rates, print_tokenizing_rates

# The shipped config of each workload, and changes to its model.
WORKLOADS: dict[str, tuple[str, Config]] = {
    "resnet50": ("resnet50_fake.json", {}),
    "gpt2": ("gpt2_fake.json", {"context": 256}),
}


def compare(config_file: str, precision: str, options: argparse.Namespace) -> list[str]:
    """The table's cells: both step times, the ratio with its range over the rounds, and both peak memories."""
    steps, threads = str(options.steps), str(options.threads)
    ours, theirs = [], []
    for _ in range(options.rounds):
        flags = ["--device", "cpu", "--precision", precision, "--steps", steps, "--threads", threads]
        ours.append(run_json([LOCKSTEP, "bench", config_file, *flags]))
        theirs.append(run_json([sys.executable, str(HERE / "torch_bench.py"), config_file, precision, steps, threads]))

    return [
        *(f"{statistics.median(run['step_seconds'] for run in runs):.3f} s" for runs in (ours, theirs)),
        speed_up(*([1 / run["step_seconds"] for run in runs] for runs in (ours, theirs))),
        *(f"{max(run['peak_memory_bytes'] for run in runs) / 2**30:.2f} GiB" for runs in (ours, theirs)),
    ]


def precisions_of(options: argparse.Namespace) -> list[str]:
    automatic = run_json([LOCKSTEP, "plan", str(ROOT / "configs" / "smoke_resnet.json"), "--json"])["precision"]
    return list(options.precision or dict.fromkeys(["f32", automatic]))


def print_step_times(names: list[str], options: argparse.Namespace) -> None:
    print("\n| Work | Precision | Lockstep | PyTorch | Speed-up | Lockstep's peak | PyTorch's peak |")
    print("|---|---|---|---|---|---|---|")
    for name in names:
        file, changes = WORKLOADS[name]
        config = read_config(ROOT / "configs" / file)
        config["model"].update(changes)
        with tempfile.NamedTemporaryFile("w", suffix=".json") as config_file:
            json.dump(config, config_file)
            config_file.flush()
            for precision in precisions_of(options):
                print(
                    "|", " | ".join([name, precision, *compare(config_file.name, precision, options)]), "|", flush=True
                )


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    parser.add_argument(
        "--workload",
        choices=[*WORKLOADS, "images", "index", "generate", "tokenize", "translate", "reformer"],
        action="append",
        help="default: resnet50, gpt2",
    )
    parser.add_argument("--precision", choices=["f32", "bf16"], action="append", help="default: those the CPU has")
    parser.add_argument("--rounds", type=int, default=3, help="turns that each program takes (default: 3)")
    parser.add_argument("--steps", type=int, default=5, help="timed steps in a turn (default: 5)")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)), help="default: all")
    parser.add_argument("--images", type=int, default=2048, help="JPEGs in a turn of `images` (default: 2048)")
    parser.add_argument("--files", type=int, default=1_300_000, help="files in `index` (default: 1300000)")
    options = parser.parse_args()
    if min(options.rounds, options.steps) < 1 or min(options.images, options.files) < 10:
        parser.error("--rounds and --steps must be at least 1, and --images and --files at least 10")

    cpu = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or ["unknown CPU"]
    print(f"{cpu[0]}, {options.threads} threads, PyTorch {version('torch')}")
    chosen = options.workload or list(WORKLOADS)
    if training := [name for name in chosen if name in WORKLOADS]:
        print_step_times(training, options)
    if "images" in chosen:
        print_image_rates(options.images, options.rounds)
    if "index" in chosen:
        print_index_costs(options.files, options.rounds)
    if "generate" in chosen:
        print_generation_rates(precisions_of(options), options)
    if "tokenize" in chosen:
        print_tokenizing_rates(options)
    if "translate" in chosen:
        print_translation(precisions_of(options), options)
    if "reformer" in chosen:
        print_reformer(precisions_of(options), options)


if __name__ == "__main__":
    main()
