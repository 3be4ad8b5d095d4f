"""The `peer` stages. In the first, PyTorch's processes compile side by side, wait, and are then timed one at a time."""

import os
import sys
import time
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from .host import ROOT, Host
from .stage import Failed, Process, Skipped, Stage, at_once
from .workloads import LARGE_WORKLOADS, WORKLOADS, Workload

SCRIPT = ROOT / "scripts/peers/torch_gpu_bench.py"
SHARE_OF_LIMIT_FOR_COMPILING = 0.6


def environment_for(variant: str) -> dict[str, str]:
    """PyTorch's environment: the caller's own, without the libraries that Lockstep is given."""
    # One cache each, so that code compiled for one attention back end is never taken for the other's.
    cache = Path(os.environ.get("TORCHINDUCTOR_CACHE_DIR", ROOT / "build/torch-cache")) / variant
    threads = max(1, len(os.sched_getaffinity(0)) // 2)
    return {"TORCHINDUCTOR_COMPILE_THREADS": str(threads), **os.environ, "TORCHINDUCTOR_CACHE_DIR": str(cache)}


def require_torch(host: Host) -> None:
    if host.lacks_bf16:
        raise Skipped("PyTorch's steps are in bf16, which this card lacks")
    if find_spec("torch") is None:
        raise Skipped(f"{sys.executable} has no PyTorch; activate an environment that has")


def collect(stage: Stage, workload: Workload, process: Process) -> str:
    """Lets a peer take its timed steps, and records them."""
    try:
        process.finish(stage.deadline)
    finally:
        results = process.json_lines()
        timed = [{"workload": workload.name, **result} for result in results if "error" not in result]
        stage.measurements += timed
    if errors := [f"{result['mode']}: {result['error']}" for result in results if "error" in result]:
        raise Failed("; ".join(errors))
    process.expect()
    return ", ".join(f"{result['mode']} {1000 * result['step_seconds']:.1f} ms a step" for result in timed)


def run_large(stage: Stage, host: Host) -> None:
    """A large model fills the card, so each compiles and runs alone. Several cards use FSDP."""
    require_torch(host)

    def measure(workload: Workload) -> str:
        ranks = workload.ranks_on(host)
        launcher = (
            ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", f"--nproc-per-node={ranks}"]
            if ranks > 1
            else []
        )
        command = [sys.executable, *launcher, str(SCRIPT), *workload.arguments(host), "--device", host.device]
        return collect(stage, workload, stage.start(command, environment_for(workload.config)))

    for workload in LARGE_WORKLOADS:
        stage.check(workload.name, partial(measure, workload))


class Peers:
    def __init__(self) -> None:
        self.waiting: dict[str, tuple[Workload, Process]] = {}

    def run(self, stage: Stage, host: Host) -> None:
        self.compile(stage, host)
        self.time(stage)

    def compile(self, stage: Stage, host: Host) -> None:
        require_torch(host)
        deadline = time.monotonic() + SHARE_OF_LIMIT_FOR_COMPILING * stage.limit

        def prepare(name: str, workload: Workload, attention: str) -> None:
            flags = ["--device", host.device, "--attention", attention, "--wait"]
            command = [sys.executable, str(SCRIPT), *workload.arguments(host), *flags]
            process = stage.start(command, environment_for(name.replace(" ", "-")))
            process.wait(deadline, until=lambda: "ready" in process.output().splitlines())
            self.waiting[name] = workload, process

        jobs = []
        for workload in WORKLOADS:
            for attention in ("cudnn", "flash") if workload.has_attention and host.device == "cuda" else ("auto",):
                name = f"{workload.name} {attention}".removesuffix(" auto")
                jobs.append(partial(stage.check, name, partial(prepare, name, workload, attention)))
        at_once(*jobs, most=len(jobs))

    def time(self, stage: Stage) -> None:
        # GPT-2 needs most of the card, so it goes last, when the others have given their memory back.
        for name in sorted(self.waiting, reverse=True):
            stage.check(name, partial(collect, stage, *self.waiting[name]))
