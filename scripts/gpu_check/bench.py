"""The stage bench: Lockstep's speed, with deterministic engines and with any."""

import time
from functools import partial

from .host import Host
from .stage import Failed, Skipped, Stage
from .workloads import WORKLOADS, Workload

CUDA_MODES = {"deterministic": ["--profile"], "nondeterministic": ["--profile", "--set", "cuda.deterministic=false"]}

# Another micro-batch rounds differently in bf16, and a few steps spread that no further.
LOSS_TOLERANCE = 2e-3


def check_large_tensors(stage: Stage, host: Host, workload: Workload) -> str:
    """GPT-2's logits have over 2^31 elements, which no case of the ops has. A quarter of the batch has fewer."""
    whole = [result["extras"]["loss"] for result in stage.measurements if result["workload"] == workload.name]
    if not whole:
        raise Skipped("there is no loss to compare with")
    flags = ["--ranks", "1", "--set", f"train.micro_batch_size={workload.batch_size // 4}"]
    done = stage.run(host.lockstep("bench", *workload.arguments(host.device), *flags), host.environment)
    in_parts = done.expect().json_lines()[-1]["extras"]["loss"]
    finding = f"the last loss is {whole[0]:.4f}, and {in_parts:.4f} in four micro-batches"
    if not abs(whole[0] / in_parts - 1) <= LOSS_TOLERANCE:
        raise Failed(finding)
    return finding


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
    if host.device == "cuda":
        stage.check("GPT-2 in parts", partial(check_large_tensors, stage, host, WORKLOADS[1]))
