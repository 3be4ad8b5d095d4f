"""Turns the contents of results.json into a page of Markdown."""

from collections.abc import Iterable
from typing import Any

from .workloads import LARGE_WORKLOADS, WORKLOADS

Record = dict[str, Any]

# These ops are bound by arithmetic or the network, and run NVIDIA's kernels.
VENDOR_OPS = ("linear", "activated_linear", "fp8_product", "convolution", "attention", "all_reduce")
LONGEST_DETAIL = 300


def table(header: list[str], rows: Iterable[list[str]]) -> list[str]:
    lines = ["| " + " | ".join(cell.replace("|", "/") for cell in row) + " |" for row in [header, *rows]]
    return ["", lines[0], "|" + "---|" * len(header), *lines[1:]] if len(lines) > 1 else []


def check_table(stages: Record) -> list[str]:
    def outcome(check: Record) -> str:
        return f"{check['status']}; {check['retries']}" if "retries" in check else str(check["status"])

    rows = (
        [f"{name} ({stage['seconds']:.0f} s)", check["name"], outcome(check), check["detail"][:LONGEST_DETAIL]]
        for name, stage in stages.items()
        for check in stage["checks"]
    )
    return table(["Stage", "Check", "Result", "Detail"], rows)


def speed_table(ours: list[Record], theirs: list[Record]) -> list[str]:
    fastest_last = sorted(theirs, key=lambda run: run["samples_per_second"])
    best = {run["mode"]: run for run in fastest_last}
    peers = [best[mode] for mode in ("eager", "compiled") if mode in best]

    def row(program: str, run: Record, memory: str) -> list[str]:
        rate = run.get("tokens_per_second", run["samples_per_second"])
        ratios = [f"{run['samples_per_second'] / peer['samples_per_second']:.2f} x" for peer in peers]
        return [program, f"{rate:,.0f}", f"{1000 * run['step_seconds']:.1f}", memory, *ratios]

    def planned(run: Record) -> float:
        return float(run["extras"]["planned_memory_bytes"] / 2**30)

    rows = [
        row(
            f"Lockstep, {run['extras']['precision']}, {run['mode']}",
            run,
            f"{run['peak_memory_bytes'] / 2**30:.1f} used, {planned(run):.1f} planned",
        )
        for run in ours
    ]
    for run in peers:
        attention = "" if run["attention"] == "auto" else f", {run['attention']} attention"
        program = f"PyTorch {run['version']}, {run['mode']}{attention}"
        rows.append(row(program, run, f"{run['peak_memory_bytes'] / 2**30:.1f} peak"))
    unit = "Tokens/s" if "tokens_per_second" in (ours + theirs)[0] else "Images/s"
    return table(["Program", unit, "Step, ms", "GiB", *(f"Against {peer['mode']}" for peer in peers)], rows)


def profile_table(runs: list[Record]) -> list[str]:
    """The first run's ops, with their times in the other runs beside them."""
    runs = [run for run in runs if run["extras"].get("profile")]
    if not runs:
        return []
    first, *others = runs
    bandwidth = first["extras"].get("memory_bandwidth")
    other_times = [{op["op"]: f"{1000 * op['seconds']:.2f}" for op in run["extras"]["profile"]} for run in others]

    def row(op: Record) -> list[str]:
        seconds = op["seconds"]
        is_ours = bandwidth and seconds > 0 and not op["op"].startswith(VENDOR_OPS)
        shares = [
            f"{seconds / first['step_seconds']:.1%}",
            f"{op['bytes'] / seconds / bandwidth:.0%}" if is_ours else "",
        ]
        elsewhere = [times.get(op["op"], "") for times in other_times]
        return [op["op"], str(op["calls"]), f"{1000 * seconds:.2f}", *shares, *elsewhere]

    header = ["Op", "Calls", f"ms, {first['mode']}", "Of the step", "Of memory bandwidth"]
    slowest_first = sorted(first["extras"]["profile"], key=lambda op: -op["seconds"])
    return table([*header, *(f"ms, {run['mode']}" for run in others)], map(row, slowest_first))


def markdown(results: Record) -> str:
    stages = results["stages"]
    machine = f"{results['cards']} x {results['card']}, driver {results['driver']}" if results["cards"] else "No card"
    lines = ["# GPU check", "", f"{machine}; device {results['device']}; commit {results['commit']}."]
    lines += check_table(stages)
    for workload in WORKLOADS + LARGE_WORKLOADS:
        suffix = "-large" if workload in LARGE_WORKLOADS else ""
        ours, theirs = (
            [run for run in stages.get(name, {}).get("measurements", []) if run["workload"] == workload.name]
            for name in ("bench" + suffix, "peer" + suffix)
        )
        if ours or theirs:
            size = "shrunk" if results["short"] else f"batch {workload.batch_size}"
            lines += ["", f"## {workload.name}, {size}", *speed_table(ours, theirs), *profile_table(ours)]
    return "\n".join(lines)
