"""Measures sharded weights on the CPU: each rank's memory, the speed against PyTorch's FSDP, and a slow link's cost."""

import json
import re
import shutil
import statistics
import sys
import tempfile
from argparse import Namespace
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from cluster_bench import ADDRESSES, BITS_A_SECOND, link_hosts
from models import read_config
from programs import LOCKSTEP, ROOT, run, run_json
from step_bench import compare

CONFIG = ROOT / "configs/llama_400m_fake.json"
MEBIBYTE = 2**20
UNITS = {"MiB": MEBIBYTE, "GiB": 2**30}

# Open MPI (4, then 5) insists on finding an ssh that it will never call.
MPIRUN = ["env", "OMPI_MCA_plm_rsh_agent=/bin/false", "PRTE_MCA_plm_ssh_agent=/bin/false", "mpirun"]
MPIRUN += ["--bind-to", "none", "--oversubscribe", "--allow-run-as-root"]
# Takes a folder and a command. Runs the command as one rank, and writes its peak in KiB to a file named for the rank.
NOTING_THE_PEAK = ["sh", "-c", 'exec time --format %M --output "$0/$OMPI_COMM_WORLD_RANK" "$@"']

# A block's compute and traffic do not depend on the depth, so a few blocks with a small vocabulary stand for the model.
LINK_LAYERS = 4
LINK_VOCABULARY = 4096
LINK_SEQUENCES_A_RANK = 4


def sharded_over(ranks: int, sequences_a_rank: int = 1) -> dict[str, int]:
    """The `train` keys for one micro-batch on each rank, and one copy of the model among all ranks."""
    batch = {"batch_size": ranks * sequences_a_rank, "micro_batch_size": sequences_a_rank}
    return batch if ranks == 1 else {**batch, "shard_weights": True, "shard_ranks": ranks}


def job_flags(ranks: int, options: Namespace, sequences_a_rank: int = 1) -> list[str]:
    flags = ["--device=cpu", f"--precision={options.precision[-1]}", f"--threads={max(1, options.cores // ranks)}"]
    train = sharded_over(ranks, sequences_a_rank)
    return [str(CONFIG), *flags, *(f"--set=train.{key}={json.dumps(value)}" for key, value in train.items())]


@dataclass(frozen=True)
class Launch:
    peaks: list[int]
    """Each rank's peak resident bytes."""
    bound: float
    """The bytes that the log promises for each rank."""


def train_to(step: int, ranks: int, folder: Path, options: Namespace) -> Launch:
    """Takes one step and saves. Any step but the first starts from the checkpoint in the folder."""
    job = [LOCKSTEP, "train", *job_flags(ranks, options), "--output", str(folder), f"--set=train.steps={step}"]
    job += ["--set=checkpoint.keep=1", *(["--resume"] if step > 1 else [])]
    with tempfile.TemporaryDirectory() as peaks:
        log = run([*MPIRUN, "-np", str(ranks), *NOTING_THE_PEAK, peaks, *job]).stderr
        if step > 1 and f"resuming from step {step - 1}" not in log:
            sys.exit(f"error: the job did not resume:\n{log}")
        size, unit = re.findall(r"at most ([\d.]+) (\w+) of memory for each rank", log)[0]
        return Launch(
            [1024 * int(Path(peaks, str(rank)).read_text()) for rank in range(ranks)], float(size) * UNITS[unit]
        )


def print_memory(options: Namespace, ranks: int = 4) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "run")
        whole = train_to(1, 1, folder, options)
        shutil.rmtree(folder)
        launches = {
            "1, unsharded | Starts, steps, saves": whole,
            f"{ranks}, sharded | Starts, steps, saves": train_to(1, ranks, folder, options),
            f"{ranks}, sharded | Resumes, steps, saves": train_to(2, ranks, folder, options),
        }
    print(f"\nPeak resident memory of {CONFIG.stem} in {options.precision[-1]}, with one sequence on each rank\n")
    print("| Ranks | Launch | Each rank, MiB | The largest, of one unsharded rank | Bound in the log, MiB | Of that |")
    print("|---" * 6 + "|")
    for title, launch in launches.items():
        each, largest = "; ".join(f"{peak / MEBIBYTE:,.0f}" for peak in launch.peaks), max(launch.peaks)
        of_the_bound = f"{launch.bound / MEBIBYTE:,.0f} | {largest / launch.bound:.1%}"
        print(f"| {title} | {each} | {largest / whole.peaks[0]:.1%} | {of_the_bound} |", flush=True)


def print_speed(options: Namespace, ranks: int = 2) -> None:
    config, precision = read_config(CONFIG), options.precision[-1]
    config["train"].update(sharded_over(ranks))
    against_fsdp = Namespace(**{**vars(options), "device": "cpu", "ranks": ranks, "mode": ["fsdp"]})
    with tempfile.NamedTemporaryFile("w", suffix=".json") as config_file:
        json.dump(config, config_file)
        config_file.flush()
        cells = [CONFIG.stem, precision, *compare(config_file.name, precision, against_fsdp)]
    print(f"\nA step on {ranks} sharded ranks, with one sequence on each\n")
    print("| Work | Precision | Lockstep | PyTorch's FSDP | Speed-up | Peak memory |\n" + "|---" * 6 + "|")
    print(f"| {' | '.join(cells)} |", flush=True)


def print_link(options: Namespace) -> None:
    """Whatever a step takes longer over the link than on one host counts as not hidden, TCP's own work included."""
    ranks = len(ADDRESSES)
    job = [*job_flags(ranks, options, LINK_SEQUENCES_A_RANK), f"--ranks={ranks}"]
    job += [f"--set=model.layers={LINK_LAYERS}", f"--set=data.vocabulary={LINK_VOCABULARY}"]
    plan = run_json([LOCKSTEP, "plan", *job, "--json"])
    # A rank sends and receives every share but its own, in both directions at once.
    on_the_wire = 8 * (plan["gathered_bytes"] + plan["scattered_bytes"]) * (ranks - 1) / ranks / BITS_A_SECOND
    bench = [LOCKSTEP, "bench", *job, f"--steps={options.steps}"]
    near, far = [], []
    with ExitStack() as stack:
        on_alpha = link_hosts(stack)
        for _ in range(options.rounds):
            near.append(run_json(bench)["step_seconds"])
            far.append(run_json([*on_alpha, *bench, "--hosts", ",".join(ADDRESSES)])["step_seconds"])
    hidden = [1 - (slow - fast) / on_the_wire for slow, fast in zip(far, near, strict=True)]
    print(
        f"\n{LINK_LAYERS} blocks of {CONFIG.stem} with a vocabulary of {LINK_VOCABULARY:,}, in "
        f"{options.precision[-1]}, with {LINK_SEQUENCES_A_RANK} sequences on each of {ranks} hosts: the weights and "
        f"gradients take {on_the_wire:.2f} s on a link of {BITS_A_SECOND / 1e9:g} Gbit/s. A step takes "
        f"{statistics.median(far):.2f} s, and {statistics.median(near):.2f} s on one host, so "
        f"{statistics.median(hidden):.0%} ({min(hidden):.0%} to {max(hidden):.0%}) is hidden",
        flush=True,
    )


def print_sharding(options: Namespace) -> None:
    print_memory(options)
    print_speed(options)
    print_link(options)


SHARDING_WORKLOADS: dict[str, Callable[[Namespace], None]] = {
    "sharding": print_sharding,
    "sharding-memory": print_memory,
    "sharding-speed": print_speed,
    "sharding-link": print_link,
}
