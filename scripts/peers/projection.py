"""Projects a step's cost and scaling on H100s from `lockstep plan`. Nothing here is measured."""

import math
from typing import Any

from programs import LOCKSTEP, ROOT, run_json

# NVIDIA's figures for an H100 SXM: dense bf16, memory, and one direction of NVLink.
FLOPS = 989e12
MEMORY_BYTES_A_SECOND = 3.35e12
NVLINK_BYTES_A_SECOND = 450e9
CARDS_IN_A_HOST = 8
SECONDS_A_HOP = 10e-6
# The batch size per GPU of each config.
JOBS = {"resnet50_fake": 256, "gpt2_fake": 16}
COUNTS = [8, 32, 128, 512]

Work = dict[str, Any]


def work_of(name: str, ranks: int) -> Work:
    command = [LOCKSTEP, "plan", str(ROOT / "configs" / f"{name}.json"), "--json", "--gpu=h100", f"--ranks={ranks}"]
    work: Work = run_json([*command, f"--set=train.batch_size={JOBS[name] * ranks}"])["work"]
    return work


def efficiency(work: Work, cards: int, gigabits_a_host: int) -> float:
    """Estimates scaling efficiency at peak GPU rates, with each gradient bucket ring-all-reduced in turn once ready."""
    compute = work["flops"] / FLOPS + (work["bytes"] - work["product_bytes"]) / MEMORY_BYTES_A_SECOND
    rate = NVLINK_BYTES_A_SECOND if cards <= CARDS_IN_A_HOST else gigabits_a_host * 1e9 / 8
    sent = 0.0
    for bucket in work["exchanges"]:
        sent = max(sent, compute * bucket["flops_before"] / work["flops"])
        sent += 2 * (cards - 1) / cards * bucket["bytes"] / rate + 2 * math.log2(cards) * SECONDS_A_HOP
    return float(compute / max(compute, sent))


def print_projection() -> None:
    print(
        "\n| Config | Samples | Launches | Moved | Of that, by products | The largest of the rest |\n"
        + "|---" * 6
        + "|"
    )
    for name, samples in JOBS.items():
        work = work_of(name, 1)
        others = {
            op: size for op, size in work["bytes_by_op"].items() if not op.startswith(("conv", "lin", "attention"))
        }
        largest = ", ".join(f"{op} {others[op] / 1e9:.1f}" for op in sorted(others, key=others.__getitem__)[:-6:-1])
        sizes = f"{work['bytes'] / 1e9:.1f} GB | {work['product_bytes'] / 1e9:.1f} GB"
        print(f"| {name} | {samples} | {work['launches']} | {sizes} | {largest} |")

    print(f"\n| Projection | A host's network | {' | '.join(f'{n} GPUs' for n in COUNTS)} |\n" + "|---" * 6 + "|")
    for name in JOBS:
        work = work_of(name, CARDS_IN_A_HOST)
        for gigabits in (100, 400, 3200):
            shares = " | ".join(f"{efficiency(work, cards, gigabits):.0%}" for cards in COUNTS)
            print(f"| {name} | {gigabits:,} Gbit/s | {shares} |")
