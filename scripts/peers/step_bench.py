"""Times training steps on fake data, alternating between Lockstep and PyTorch."""

import json
import platform
import statistics
import subprocess
import sys
import tempfile
from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from models import Config, read_config
from peak import peak_flops
from programs import HERE, LOCKSTEP, ROOT, peer_environment, run_json, speed_up

UNTIMED_STEPS = 2
# The shipped config of each workload, and changes to it by section.
WORKLOADS: dict[str, tuple[str, Config]] = {
    "resnet50": ("resnet50_fake.json", {}),
    "gpt2": ("gpt2_fake.json", {"model": {"context": 256}}),
    "gpt2-long": ("gpt2_fake.json", {"train": {"batch_size": 1}}),
    "llama": ("llama_400m_fake.json", {"model": {"layers": 6}, "train": {"batch_size": 4}}),
    "vit": ("vit_fake.json", {}),
}

Timing = dict[str, Any]


class Peer:
    """The ranks of torch_bench.py, warmed up and waiting for their turn."""

    def __init__(self, stack: ExitStack, config: str, precision: str, mode: str, options: Namespace) -> None:
        meet = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "meet"
        command = [sys.executable, str(HERE / "torch_bench.py"), config, "--mode", mode, "--meet", str(meet)]
        command += flags_for(precision, options)
        pipe, environment = subprocess.PIPE, peer_environment()
        self.ranks = [
            subprocess.Popen([*command, "--rank", str(rank)], stdin=pipe, stdout=pipe, text=True, env=environment)
            for rank in range(options.ranks)
        ]
        for rank in self.ranks:
            stack.enter_context(rank)
            stack.callback(rank.kill)
        self.time(UNTIMED_STEPS)

    def time(self, steps: int) -> Timing:
        for rank in self.ranks:
            print(steps, file=rank.stdin, flush=True)
        lines = [rank.stdout.readline() for rank in self.ranks if rank.stdout]
        if not all(lines):
            sys.exit("error: PyTorch has failed")
        timings = [json.loads(line) for line in lines]
        return {key: max(timing[key] for timing in timings) for key in timings[0]}


def flags_for(precision: str, options: Namespace) -> list[str]:
    threads = max(1, options.cores // options.ranks)
    return [
        f"--device={options.device}",
        f"--precision={precision}",
        f"--threads={threads}",
        f"--ranks={options.ranks}",
    ]


def median_seconds(turns: list[Timing]) -> float:
    return statistics.median(float(turn["step_seconds"]) for turn in turns)


def peak_bytes(turns: list[Timing]) -> int:
    return max(int(turn["peak_memory_bytes"]) for turn in turns)


def rates_of(turns: list[Timing]) -> list[float]:
    return [1 / turn["step_seconds"] for turn in turns]


def compare(config: str, precision: str, options: Namespace) -> list[str]:
    """Returns a table row's cells. Speed is compared with PyTorch's faster mode, and memory with its leaner mode."""
    ours: list[Timing] = []
    shares_of_peak: list[float] = []
    has_peak = options.device == "cpu" and platform.machine() == "x86_64"
    theirs: dict[str, list[Timing]] = {mode: [] for mode in options.mode}
    with ExitStack() as stack:
        peers = {mode: Peer(stack, config, precision, mode, options) for mode in theirs}
        for _ in range(options.rounds):
            # The host's speed drifts, so the peak is measured on both sides of each turn.
            peaks = [peak_flops(precision, options.cores)] if has_peak else []
            ours.append(
                run_json([LOCKSTEP, "bench", config, f"--steps={options.steps}", *flags_for(precision, options)])
            )
            if any(peaks):
                peaks.append(peak_flops(precision, options.cores))
                shares_of_peak.append(ours[-1]["flops_per_second"] / statistics.mean(peaks))
            for mode, peer in peers.items():
                theirs[mode].append(peer.time(options.steps))
    our_peak, their_peak = peak_bytes(ours), min(map(peak_bytes, theirs.values()))
    return [
        *(f"{median_seconds(turns):.3f} s" for turns in (ours, *theirs.values())),
        speed_up(rates_of(ours), rates_of(min(theirs.values(), key=median_seconds))),
        f"{statistics.median(shares_of_peak):.0%}" if shares_of_peak else "",
        f"{our_peak / 2**30:.2f} of {their_peak / 2**30:.2f} GiB, {our_peak / their_peak:.2f} x",
    ]


def print_step_times(names: list[str], precisions: list[str], options: Namespace) -> None:
    titles = [
        "Work",
        "Precision",
        "Lockstep",
        *(f"PyTorch, {mode}" for mode in options.mode),
        "Speed-up",
        "Of the cores' peak",
        "Peak memory",
    ]
    print(f"\n| {' | '.join(titles)} |\n{'|---' * len(titles)}|")
    for name in names:
        file, changes = WORKLOADS[name]
        config = read_config(ROOT / "configs" / file)
        for section, keys in changes.items():
            config[section].update(keys)
        if options.batch_size:
            config["train"]["batch_size"] = options.batch_size
        if config["train"]["batch_size"] % options.ranks != 0:
            sys.exit(f"error: the batch of {name} does not divide among the ranks; pass --batch-size")
        with tempfile.NamedTemporaryFile("w", suffix=".json") as config_file:
            json.dump(config, config_file)
            config_file.flush()
            for precision in precisions:
                cells = [name, precision, *compare(config_file.name, precision, options)]
                print(f"| {' | '.join(cells)} |", flush=True)
