"""Alternates `lockstep bench` with the same training step in PyTorch, on the same cores or cards, and prints a table.

These workloads run only when they are named, and write under TMPDIR. Against other libraries: `fashion` and `translate`
(whole examples), `images` (decoding and augmenting), `generate`, `llama.cpp`, `chat` (LoRA), `tokenize` and `reformer`.
Lockstep alone: `index` (a folder of ImageNet's size), `overheads` (starting, saving, memory over time), `goodput`
(useful time with failures), `sharing` (two jobs on the same cores), `cluster` (32 ranks; a slow link, as root) and
`projection` (for H100s, from the plan).

`sharding` measures sharded weights on the CPU, in the last precision and by default in 2 rounds of 1 step. Its parts
are `sharding-memory` (4 ranks against one), `sharding-speed` (against FSDP) and `sharding-link` (a slow link, as root).
"""

import argparse
import os
import re
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

from chat_bench import print_chat
from cluster_bench import print_many_ranks, print_overlap
from fashion_bench import print_fashion
from goodput_bench import print_goodput
from image_bench import print_image_rates
from index_bench import print_index_costs
from llama_cpp_bench import print_against_llama_cpp
from overhead_bench import print_overheads
from programs import LOCKSTEP, ROOT, run, run_json
from projection import print_projection
from sequence_bench import print_reformer, print_translation
from sharding_bench import SHARDING_WORKLOADS
from sharing_bench import print_sharing
from step_bench import WORKLOADS, print_step_times
from text_bench import print_generation_rates, print_tokenizing_rates


def print_cluster(options: argparse.Namespace) -> None:
    print_many_ranks()
    print_overlap(options)


OTHER_WORKLOADS: dict[str, Callable[[argparse.Namespace], None]] = {
    "fashion": lambda options: print_fashion(options.precision, options),
    "translate": lambda options: print_translation(options.precision, options),
    "images": lambda options: print_image_rates(options.images, options.rounds),
    "generate": lambda options: print_generation_rates(options.precision, options),
    "llama.cpp": print_against_llama_cpp,
    "chat": print_chat,
    "tokenize": print_tokenizing_rates,
    "reformer": lambda options: print_reformer(options.precision, options),
    "index": lambda options: print_index_costs(options.files, options.rounds),
    "goodput": lambda _: print_goodput(),
    "overheads": lambda _: print_overheads(),
    "sharing": lambda options: print_sharing(options.rounds),
    "cluster": print_cluster,
    **SHARDING_WORKLOADS,
    "projection": lambda _: print_projection(),
}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    parser.add_argument(
        "--workload", choices=[*WORKLOADS, *OTHER_WORKLOADS], action="append", help=f"default: {', '.join(WORKLOADS)}"
    )
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto", help="of the steps and `fashion`")
    parser.add_argument("--precision", choices=["f32", "bf16"], action="append", help="default: those the device has")
    parser.add_argument("--mode", choices=["eager", "compiled"], action="append", help="PyTorch's; default: both")
    parser.add_argument("--ranks", type=int, default=1, help="for the steps; PyTorch's use DistributedDataParallel")
    parser.add_argument("--batch-size", type=int, help="of the steps; a card needs more than the default")
    parser.add_argument("--rounds", type=int, default=3, help="turns that each program takes (default: 3)")
    parser.add_argument("--steps", type=int, default=5, help="timed steps in a turn (default: 5)")
    parser.add_argument("--cores", type=int, default=len(os.sched_getaffinity(0)), help="for all ranks; default: all")
    parser.add_argument("--images", type=int, default=2048, help="JPEGs in a turn of `images` (default: 2048)")
    parser.add_argument("--files", type=int, default=1_300_000, help="files in `index` (default: 1300000)")
    options = parser.parse_args()
    if options.workload and all(name in SHARDING_WORKLOADS for name in options.workload):
        parser.set_defaults(rounds=2, steps=1)  # A step of that model can take over ten seconds.
        options = parser.parse_args()
    if min(options.rounds, options.steps, options.ranks, options.cores) < 1 or min(options.images, options.files) < 10:
        parser.error("counts must be at least 1, and --images and --files at least 10")
    options.mode = options.mode or ["eager", "compiled"]
    plan = run_json([LOCKSTEP, "plan", str(ROOT / "configs/smoke_resnet.json"), "--json", "--device", options.device])
    options.device = plan["device"]
    options.precision = options.precision or list(dict.fromkeys(["f32", plan["precision"]]))
    return options


def main() -> None:
    options = parse_options()
    cpu = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or ["unknown CPU"]
    ours = run([LOCKSTEP, "--version"]).stdout.splitlines()[0]
    print(f"{cpu[0]}, {options.cores} cores, {options.ranks} x {options.device}; {ours}; PyTorch {version('torch')}")
    if options.device == "cuda":
        print(run(["nvidia-smi", "--list-gpus"]).stdout)
    chosen = options.workload or list(WORKLOADS)
    if steps := [name for name in chosen if name in WORKLOADS]:
        print_step_times(steps, options.precision, options)
    for name in chosen:
        if name in OTHER_WORKLOADS:
            OTHER_WORKLOADS[name](options)


if __name__ == "__main__":
    main()
