"""The stages selftest and sanitizer: `lockstep doctor`, plain and under compute-sanitizer."""

import os
import re
import shutil
from functools import partial

from .host import Host, search_path
from .stage import Failed, Skipped, Stage, at_once

TOOLS = ("memcheck", "racecheck", "synccheck")


def selftest(stage: Stage, host: Host) -> None:
    def doctor() -> str:
        report = stage.run(host.lockstep("doctor"), host.shared_environment(len(host.cards))).expect().output()
        return report.strip().rpartition("\n")[2]

    stage.check("doctor", doctor)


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
        done = stage.run([sanitizer, *flags, *host.lockstep("doctor"), "--cases", *cases], host.shared_environment(1))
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
