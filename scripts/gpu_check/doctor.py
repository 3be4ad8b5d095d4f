"""The stages selftest and sanitizer: `lockstep doctor`, plain and under compute-sanitizer."""

import os
import re
import shutil
from functools import partial

from .host import Host, search_path
from .stage import Failed, Skipped, Stage, at_once

TOOLS = ("memcheck", "racecheck", "synccheck")


def selftest(stage: Stage, host: Host) -> None:
    def doctor(*flags: str) -> str:
        done = stage.run(host.lockstep("doctor", *flags), host.shared_environment(len(host.cards)))
        return done.expect().output().strip().rpartition("\n")[2]

    checks = [partial(stage.check, "doctor", doctor)]
    if host.device == "cuda":
        # By default the doctor runs each library's first suggestion, and training the fastest.
        flags = ["--set", "cuda.autotune=true", "--cases", "convolution/", "linear/", "attention/"]
        checks.append(partial(stage.check, "tuned engines", partial(doctor, *flags)))
    at_once(*checks)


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
