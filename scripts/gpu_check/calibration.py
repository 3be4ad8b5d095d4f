"""Compares the timed steps with their estimates, for `lockstep plan --calibration`."""

from collections import defaultdict
from typing import Any

Record = dict[str, Any]


def factors(measurements: list[Record]) -> dict[str, float]:
    """For each op, its measured time over its estimated time, in all steps that have both."""
    measured: dict[str, float] = defaultdict(float)
    estimated: dict[str, float] = defaultdict(float)
    for run in measurements:
        profile, estimates = run["extras"].get("profile"), run["extras"].get("estimated_seconds_by_op")
        if not profile or not estimates or run["extras"]["ranks"] > 1:
            continue
        # A profiled step is not captured as a graph, and so has gaps that a real step lacks.
        times = {op["op"]: op["seconds"] for op in profile if op["op"] in estimates}
        shrink = run["step_seconds"] / sum(times.values())
        for op, seconds in times.items():
            measured[op] += shrink * seconds
            estimated[op] += estimates[op]
    return {op: round(seconds / estimated[op], 4) for op, seconds in sorted(measured.items()) if seconds > 0}
