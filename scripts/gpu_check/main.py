"""Checks and times the CUDA backend on a real card, and prints a summary in Markdown.

stages, with their time limits:
{stages}

The exit status is 1 if anything failed or was cut off, and 2 if nothing could be run."""

import argparse
import json
import signal
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from . import bench, bundle, calibration, doctor, large, models, peer, ranks, sharded, summary, training
from .host import ROOT, Host
from .stage import Skipped, Stage, interrupted
from .workloads import LARGE_WORKLOADS, WORKLOADS

# Everything is stopped after this long, so that the summary comes within ten minutes of unpacking the bundle.
# With bench-large or peer-large, only the stages' own limits hold.
OVERALL_SECONDS = 550
# The stages in running order: the quickest to find a fault comes first. A healthy card needs far less than each limit.
STAGES = {
    "selftest": (150, "lockstep doctor, with a process for each family of ops"),
    "training": (150, "Fashion-MNIST on one rank and the Jargon File on two, with the default settings"),
    "models": (150, "every kind of model against the CPU; generating, repeating and resuming"),
    "ranks": (120, "every collective, and each way in which two ranks exchange gradients"),
    "sharded": (150, "weights sharded over the cards, against whole ones: the losses, a resume and the speed"),
    "large": (90, "tensors of more than 2^31 elements"),
    "bench": (180, "ResNet-50 and GPT-2, with each op's time, also without fusions and in fp8"),
    "sanitizer": (180, "compute-sanitizer over our kernels"),
    "peer": (390, "the steps of bench in PyTorch, eager and compiled"),
    "bench-large": (540, "as bench, for Qwen2.5 1.5B on one card and Llama 3 8B on eight"),
    "peer-large": (540, "the steps of bench-large in PyTorch"),
}
# PyTorch takes minutes to compile, and the large models to start.
USUAL_STAGES = list(STAGES)[: list(STAGES).index("peer")]


def parse_options() -> argparse.Namespace:
    stages = "\n".join(f"  {name:11} {seconds} s  {purpose}" for name, (seconds, purpose) in STAGES.items())
    parser = argparse.ArgumentParser(
        "scripts/gpu-check", description=__doc__.format(stages=stages), formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("stages", nargs="*", metavar="STAGE", help="default: all before peer")
    add("--output", type=Path, default=ROOT / "runs/gpu-check", metavar="DIR", help="for commands.log and results.json")
    add("--time-limit", type=float, metavar="SECONDS", help="for each stage, in place of its own")
    add("--cases", nargs="+", default=[""], metavar="PREFIX", help="the op cases to sanitize (default: all)")
    add("--device", choices=["cuda", "cpu"], default="cuda", help="cpu rehearses the stages, and implies --short")
    add("--short", action="store_true", help="a few steps at tiny sizes, as the simulated device needs")
    add("--timeout", type=float, default=30, metavar="SECONDS", help="train.timeout_seconds of each run (default: 30)")
    add("--architectures", metavar="LIST", help="build for these alone, such as 90 or 80,90")
    add("--no-build", action="store_true", help="take build/ as it is")
    add("--bundle", type=Path, metavar="FILE", help="only write a .tar.gz that runs all this on another host")
    add("--exec", nargs=argparse.REMAINDER, help="only run the command that follows, with lockstep and its libraries")
    options = parser.parse_args()
    if unknown := [name for name in options.stages if name not in STAGES]:
        parser.error(f"there is no stage {unknown[0]}; choose from {', '.join(STAGES)}")
    if options.exec == []:
        parser.error("--exec needs a command")
    return options


def run_stage(stage: Stage, host: Host, options: argparse.Namespace, earlier: dict[str, Stage]) -> None:
    if host.obstacle:
        raise Skipped(host.obstacle)
    if stage.name == "peer" and "bench" in earlier and not earlier["bench"].measurements:
        raise Skipped("bench has measured nothing to compare with")
    work: dict[str, Callable[[Stage, Host], None]] = {
        "selftest": doctor.selftest,
        "training": training.run,
        "models": models.run,
        "ranks": ranks.run,
        "sharded": sharded.run,
        "large": large.run,
        "bench": partial(bench.run, workloads=WORKLOADS),
        "sanitizer": partial(doctor.sanitize, cases=options.cases),
        "peer": peer.Peers().run,
        "bench-large": partial(bench.run, workloads=LARGE_WORKLOADS),
        "peer-large": peer.run_large,
    }
    work[stage.name](stage, host)


def check(host: Host, options: argparse.Namespace, scratch: Path) -> int:
    options.output.mkdir(parents=True, exist_ok=True)
    log = options.output / "commands.log"
    log.unlink(missing_ok=True)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGALRM):
        signal.signal(number, lambda *_: interrupted.set())
    if options.time_limit is None and not any(name.endswith("-large") for name in options.stages):
        signal.alarm(OVERALL_SECONDS)

    stages: dict[str, Stage] = {}
    results: dict[str, Any] = {**host.description(), "stages": {}}
    for name in (name for name in STAGES if name in (options.stages or USUAL_STAGES)):
        stage = Stage(name, options.time_limit or STAGES[name][0], log, scratch)
        stage.attempt(partial(run_stage, stage, host, options, stages))
        stages[name] = stage
        results["stages"][name] = stage.results()
        (options.output / "results.json").write_text(json.dumps(results, indent=1) + "\n")

    timed = [run for name in ("bench", "bench-large") if name in stages for run in stages[name].measurements]
    usual, fp8 = (calibration.factors([run for run in timed if run["mode"] == mode]) for mode in (bench.DEFAULT, "fp8"))
    # The fp8 runs have another kernel for attention's gradient, so they count only for the ops that they alone have.
    if factors := fp8 | usual:
        content = {"card": host.card_name, "commit": host.commit, "factors": factors}
        (options.output / "calibration.json").write_text(json.dumps(content, indent=1) + "\n")
    print(summary.markdown(results))
    statuses = {check["status"] for stage in stages.values() for check in stage.checks}
    return 1 if "failed" in statuses or interrupted.is_set() else 0 if "passed" in statuses else 2


def main() -> int:
    options = parse_options()
    if not options.no_build and not bundle.is_bundle(ROOT):
        flags = ["--cuda"] if options.device == "cuda" else []
        flags += [f"--architectures={options.architectures}"] if options.architectures else []
        if subprocess.run([ROOT / "scripts/build", *flags], check=False).returncode != 0:
            return 2
    with tempfile.TemporaryDirectory(prefix="gpu-check-") as scratch:
        host = Host(options.device, options.short, options.timeout, cache=Path(scratch, "cache"))
        if options.bundle:
            bundle.write(options.bundle, ROOT, host.binaries, host.commit, Path(scratch))
            return 0
        if options.exec:
            return subprocess.run(["env", *options.exec], env=host.environment, check=False).returncode
        return check(host, options, Path(scratch))
