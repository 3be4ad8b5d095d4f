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
JOBS = {"resnet50_fake": 256, "gpt2_fake": 64}
# The configs whose weights are sharded. Each card has one sequence.
SHARDED_JOBS = ["llama3_8b", "llama3_70b"]
COUNTS = [8, 32, 128, 512]
GIGABITS_A_HOST = [100, 400, 3200]

Plan = dict[str, Any]
Work = dict[str, Any]


def plan_of(name: str, ranks: int, samples_a_card: int) -> Plan:
    command = [LOCKSTEP, "plan", str(ROOT / "configs" / f"{name}.json"), "--json", "--gpu=h100", f"--ranks={ranks}"]
    return run_json([*command, f"--set=train.batch_size={samples_a_card * ranks}"])


def work_of(name: str, ranks: int) -> Work:
    work: Work = plan_of(name, ranks, JOBS[name])["work"]
    return work


def compute_seconds(work: Work) -> float:
    return float(work["flops"] / FLOPS + (work["bytes"] - work["product_bytes"]) / MEMORY_BYTES_A_SECOND)


def ring_rate(cards: int, gigabits_a_host: int, rings: int = 1) -> float:
    """The bytes a second of a ring within so many consecutive cards, if `rings` share each host's network."""
    return NVLINK_BYTES_A_SECOND if cards <= CARDS_IN_A_HOST else gigabits_a_host * 1e9 / 8 / rings


def efficiency(work: Work, cards: int, gigabits_a_host: int) -> float:
    """Estimates scaling efficiency at peak GPU rates, with each gradient bucket ring-all-reduced in turn once ready."""
    compute, rate = compute_seconds(work), ring_rate(cards, gigabits_a_host)
    sent = 0.0
    for bucket in work["exchanges"]:
        sent = max(sent, compute * bucket["flops_before"] / work["flops"])
        sent += 2 * (cards - 1) / cards * bucket["bytes"] / rate + 2 * math.log2(cards) * SECONDS_A_HOP
    return float(compute / max(compute, sent))


def exchange_seconds(plan: Plan, gigabits_a_host: int) -> float:
    """The time that a sharded step's bytes take on rings, one after the other. Latency is left out."""
    cards, group = plan["ranks"], plan["shard_ranks"]
    replicas = cards // group
    within = (group - 1) / group * (plan["gathered_bytes"] + plan["scattered_bytes"])
    # Each share has a ring of its own through the replicas, and the rings of a host's cards share its network.
    across = 2 * (replicas - 1) / replicas * plan["cross_replica_bytes"]
    rate_across = ring_rate(cards, gigabits_a_host, rings=min(group, CARDS_IN_A_HOST))
    return float(within / ring_rate(group, gigabits_a_host) + across / rate_across)


def sharded_efficiency(plan: Plan, gigabits_a_host: int) -> str:
    """The scaling efficiency at peak GPU rates, from no overlap of exchange and compute to a perfect one."""
    if not plan["fits"]:
        return "Does not fit"
    compute, exchange = compute_seconds(plan["work"]), exchange_seconds(plan, gigabits_a_host)
    return f"{compute / (compute + exchange):.0%} to {compute / max(compute, exchange):.0%}"


def print_sharded_projection() -> None:
    plans = {name: [plan_of(name, cards, 1) for cards in COUNTS] for name in SHARDED_JOBS}
    titles = ["Config", "GPUs", "Sharded over", "Recomputes", "GiB a card", "Gathered", "Scattered", "Between replicas"]
    print(f"\n| {' | '.join(titles)} |\n{'|---' * len(titles)}|")
    for name in SHARDED_JOBS:
        for plan in (plan for plan in plans[name] if plan["fits"]):
            choices = f"{plan['shard_ranks']} | {'yes' if plan['recompute'] else 'no'}"
            sizes = " | ".join(
                f"{plan[f'{key}_bytes'] / 1e9:.1f} GB" for key in ("gathered", "scattered", "cross_replica")
            )
            print(f"| {name} | {plan['ranks']} | {choices} | {plan['memory_bytes']['total'] / 2**30:.1f} | {sizes} |")

    print("\nA projection, not a measurement: the efficiency from no overlap of exchange and compute to a perfect one")
    print_efficiency_titles()
    for name in SHARDED_JOBS:
        for gigabits in GIGABITS_A_HOST:
            shares = " | ".join(sharded_efficiency(plan, gigabits) for plan in plans[name])
            print(f"| {name} | {gigabits:,} Gbit/s | {shares} |")


def print_efficiency_titles() -> None:
    print(f"\n| Projection | A host's network | {' | '.join(f'{n} GPUs' for n in COUNTS)} |\n" + "|---" * 6 + "|")


def print_projection() -> None:
    print(
        "\n| Config | Samples | Launches | Moved | Of that, by products | The largest of the rest |\n"
        + "|---" * 6
        + "|"
    )
    for name, samples in JOBS.items():
        work = work_of(name, 1)
        products = ("convolution", "linear", "activated_linear", "attention")
        others = {op: size for op, size in work["bytes_by_op"].items() if not op.startswith(products)}
        largest = ", ".join(f"{op} {others[op] / 1e9:.1f}" for op in sorted(others, key=others.__getitem__)[:-6:-1])
        sizes = f"{work['bytes'] / 1e9:.1f} GB | {work['product_bytes'] / 1e9:.1f} GB"
        print(f"| {name} | {samples} | {work['launches']} | {sizes} | {largest} |")

    print_efficiency_titles()
    for name in JOBS:
        work = work_of(name, CARDS_IN_A_HOST)
        for gigabits in GIGABITS_A_HOST:
            shares = " | ".join(f"{efficiency(work, cards, gigabits):.0%}" for cards in COUNTS)
            print(f"| {name} | {gigabits:,} Gbit/s | {shares} |")
    print_sharded_projection()
