"""The `selftest` and `sanitizer` stages: `lockstep doctor`, plain and under compute-sanitizer."""

import os
import re
import shutil
from functools import partial

from .host import Host, search_path
from .stage import Failed, Skipped, Stage, at_once

TOOLS = ("memcheck", "racecheck", "synccheck")


def selftest(stage: Stage, host: Host) -> None:
    """Only a new process can use a card after a fault, so each family of ops has its own process."""

    def test(family: str, retry: list[str]) -> str:
        # By default the doctor runs each library's first suggestion, and training the fastest.
        command = host.lockstep("doctor", "--ranks", "1", "--cases", family, settings=["cuda.autotune=true", *retry])
        done = stage.run(command, host.shared_environment(1)).expect()
        passed = [line.removeprefix("ok").strip() for line in done.output().splitlines() if line.startswith("ok")]
        return "; ".join(passed) + done.warnings()

    families = dict.fromkeys(name.partition("/")[0] + "/" for name in host.cases)
    del families["collectives/"]  # The `ranks` stage tests the collectives.
    stage.retries_share_a_card = True
    at_once(*(partial(stage.check_and_retry, family.rstrip("/"), partial(test, family)) for family in families))


def sanitize(stage: Stage, host: Host, cases: list[str]) -> None:
    if host.device != "cuda":
        raise Skipped("there are no CUDA kernels on the CPU")
    folders = search_path(host.environment["PATH"], os.environ.get("CUDA_HOME", "/usr/local/cuda") + "/bin")
    sanitizer = shutil.which("compute-sanitizer", path=folders)
    if not sanitizer:
        raise Skipped("compute-sanitizer is not on PATH or in CUDA_HOME")

    def run_tool(tool: str) -> str:
        flags = ["--tool", tool, "--kernel-name", "kns=lockstep", "--print-limit", "50", "--launch-timeout", "120"]
        if tool == "memcheck":
            # NVIDIA's libraries probe the driver with calls that may fail, and the backend checks its own.
            flags += ["--report-api-errors", "no"]
        doctor = host.lockstep("doctor", "--cases", *cases, settings=[f"train.timeout_seconds={stage.limit}"])
        done = stage.run([sanitizer, *flags, *doctor], host.shared_environment(1))
        report = done.output() + done.output("stderr")
        if "Device not supported" in report:
            raise Skipped("compute-sanitizer does not support this device")
        verdicts: list[str] = re.findall(r"(?:ERROR|RACECHECK) SUMMARY: (.*)", report)
        if findings := [verdict for verdict in verdicts if re.search("[1-9]", verdict)]:
            raise Failed(findings[0])
        done.expect()
        if not verdicts:
            raise Failed(f"no verdict: {done.complaint()}")
        return verdicts[0]

    at_once(*(partial(stage.check, tool, partial(run_tool, tool)) for tool in TOOLS))
