"""The stage bench: Lockstep's speed, with deterministic engines and with any."""

import time
from functools import partial

from .host import Host
from .stage import Stage
from .workloads import WORKLOADS, Workload

CUDA_MODES = {"deterministic": ["--profile"], "nondeterministic": ["--profile", "--set", "cuda.deterministic=false"]}


def run(stage: Stage, host: Host) -> None:
    def measure(workload: Workload, mode: str, flags: list[str]) -> str:
        command = host.lockstep("bench", *workload.arguments(host.device), "--ranks", "1", *flags)
        # A run that hangs must leave the others some time.
        deadline = min(stage.deadline, time.monotonic() + stage.limit / 2)
        result = stage.start(command, host.environment).finish(deadline).expect().json_lines()[-1]
        stage.measurements.append({"workload": workload.name, "mode": mode, **result})
        return f"{1000 * result['step_seconds']:.1f} ms a step"

    modes: dict[str, list[str]] = CUDA_MODES if host.device == "cuda" else {"deterministic": []}
    for mode, flags in modes.items():
        for workload in WORKLOADS:
            stage.check(f"{workload.name} {mode}", partial(measure, workload, mode, flags))
