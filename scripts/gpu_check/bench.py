"""The `bench` and `bench-large` stages: Lockstep's speed with its defaults, and with each setting that changes it."""

from functools import partial

from .host import Host
from .runs import on_ranks
from .stage import Skipped, Stage
from .workloads import Workload

DEFAULT = "deterministic"
MODES = {
    DEFAULT: [],
    "nondeterministic": ["cuda.deterministic=false"],
    "without fusions": ["cuda.fusions=false"],
    "fp8": ["train.fp8=true", "cuda.deterministic=false"],
}


def run(stage: Stage, host: Host, workloads: tuple[Workload, ...]) -> None:
    def measure(workload: Workload, mode: str, retry: list[str]) -> str:
        ranks = workload.ranks_on(host)
        flags = ["--profile", "--trace", str(stage.new_folder() / "trace.json")]
        command = host.lockstep("bench", *workload.arguments(host), *flags, settings=MODES[mode] + retry)
        done = (
            on_ranks(stage, host, command, ranks)
            if ranks > 1
            else stage.run([*command, "--ranks", "1"], host.environment)
        )
        if "has no fp8 arithmetic" in done.complaint():
            raise Skipped("this card has no fp8")
        # The timing is printed even if the profile fails.
        for result in done.json_lines():
            stage.measurements.append({"workload": workload.name, "mode": ", ".join([mode, *retry]), **result})
        return f"{1000 * done.expect().json_lines()[-1]['step_seconds']:.1f} ms a step{done.warnings()}"

    # The defaults of all workloads come first, in case the stage runs out of time.
    healthy = [
        each for each in workloads if stage.check_and_retry(f"{each.name} {DEFAULT}", partial(measure, each, DEFAULT))
    ]
    for mode in list(MODES)[1:] if host.device == "cuda" else []:
        for workload in healthy:
            if mode != "fp8" or workload.has_attention:
                stage.check(f"{workload.name} {mode}", partial(measure, workload, mode, []))
