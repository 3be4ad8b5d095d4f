"""Checks and times the CUDA backend on a real card, and prints a summary in Markdown.

stages, with their time limits:
{stages}

The exit status is 1 if anything failed, and 2 if nothing could be run."""

import argparse
import json
import os
import signal
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from . import bench, bundle, doctor, peer, ranks, summary
from .host import ROOT, Host
from .stage import Stage, at_once, interrupted

# Whatever is still running then is stopped, so that the summary comes within ten minutes.
OVERALL_SECONDS = 580
STAGES = {
    "selftest": (180, "lockstep doctor"),
    "sanitizer": (240, "compute-sanitizer over our kernels"),
    "ranks": (240, "two NCCL ranks: doctor, training, resuming"),
    "bench": (180, "ResNet-50 and GPT-2, with each op's time"),
    "peer": (390, "the same steps in PyTorch, eager and compiled"),
}


def parse_options() -> argparse.Namespace:
    stages = "\n".join(f"  {name:10} {seconds} s  {purpose}" for name, (seconds, purpose) in STAGES.items())
    parser = argparse.ArgumentParser(
        "scripts/gpu-check", description=__doc__.format(stages=stages), formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("stages", nargs="*", metavar="STAGE", help="default: all")
    add("--output", type=Path, default=ROOT / "runs/gpu-check", metavar="DIR", help="for the logs and results.json")
    add("--time-limit", type=float, metavar="SECONDS", help="for each stage, in place of its own")
    add("--cases", nargs="+", default=[""], metavar="PREFIX", help="the op cases to sanitize (default: all)")
    add("--device", choices=["cuda", "cpu"], default="cuda", help="cpu rehearses the stages at tiny sizes")
    add("--no-build", action="store_true", help="take build/ as it is")
    add("--bundle", type=Path, metavar="FILE", help="only write a .tar.gz that runs all this on another host")
    add("--exec", nargs=argparse.REMAINDER, help="only run the command that follows, with lockstep and its libraries")
    options = parser.parse_args()
    if unknown := [name for name in options.stages if name not in STAGES]:
        parser.error(f"there is no stage {unknown[0]}; choose from {', '.join(STAGES)}")
    if options.exec == []:
        parser.error("--exec needs a command")
    return options


def run_stages(host: Host, stages: dict[str, Stage], cases: list[str]) -> None:
    def run(name: str, work: Callable[[Stage, Host], None]) -> None:
        if name in stages:
            stages[name].attempt(partial(work, stages[name], host))

    if host.device == "cuda" and not host.cards:
        for stage in stages.values():
            stage.record("all", "skipped", "nvidia-smi shows no card")
        return
    peers = peer.Peers()
    run("bench", bench.run)
    at_once(
        partial(run, "peer", peers.compile),
        partial(run, "selftest", doctor.selftest),
        partial(run, "sanitizer", partial(doctor.sanitize, cases=cases)),
        partial(run, "ranks", ranks.run),
    )
    run("peer", peers.time)


def check(host: Host, options: argparse.Namespace) -> int:
    options.output.mkdir(parents=True, exist_ok=True)
    for name in STAGES:
        (options.output / f"{name}.log").unlink(missing_ok=True)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGALRM):
        signal.signal(number, lambda *_: interrupted.set())
    if options.time_limit is None:
        signal.alarm(OVERALL_SECONDS)

    with tempfile.TemporaryDirectory(prefix="gpu-check-") as scratch:
        stages = {
            name: Stage(name, options.time_limit or seconds, options.output / f"{name}.log", Path(scratch))
            for name, (seconds, _) in STAGES.items()
            if name in (options.stages or STAGES)
        }
        run_stages(host, stages, options.cases)

    results: dict[str, Any] = {**host.description(), "stages": {name: stages[name].results() for name in stages}}
    (options.output / "results.json").write_text(json.dumps(results, indent=1) + "\n")
    print(summary.markdown(results))
    statuses = {check["status"] for stage in stages.values() for check in stage.checks}
    return 1 if "failed" in statuses else 0 if "passed" in statuses else 2


def main() -> int:
    options = parse_options()
    if not options.no_build and not bundle.is_bundle(ROOT):
        flags = ["--cuda"] if options.device == "cuda" else []
        if subprocess.run([ROOT / "scripts/build", *flags], check=False).returncode != 0:
            return 2
    host = Host(options.device)
    if options.bundle:
        bundle.write(options.bundle, ROOT, host.binaries, host.commit)
        return 0
    if options.exec:
        os.execvpe("env", ["env", *options.exec], host.environment)
    return check(host, options)
