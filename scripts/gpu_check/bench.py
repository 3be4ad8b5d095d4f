"""The `bench` stage: Lockstep's speed, with and without the restriction to deterministic engines."""

from functools import partial

from .host import Host
from .stage import Stage
from .workloads import WORKLOADS, Workload

MODES = {"deterministic": [], "nondeterministic": ["cuda.deterministic=false"]}


def run(stage: Stage, host: Host) -> None:
    def measure(workload: Workload, mode: str, retry: list[str]) -> str:
        flags = ["--ranks", "1", "--profile", "--trace", str(stage.new_folder() / "trace.json")]
        command = host.lockstep("bench", *workload.arguments(host), *flags, settings=MODES[mode] + retry)
        done = stage.run(command, host.environment)
        # The timing is printed even if the profile fails.
        for result in done.json_lines():
            stage.measurements.append({"workload": workload.name, "mode": ", ".join([mode, *retry]), **result})
        return f"{1000 * done.expect().json_lines()[-1]['step_seconds']:.1f} ms a step{done.warnings()}"

    for mode in MODES if host.device == "cuda" else ["deterministic"]:
        for workload in WORKLOADS:
            stage.check_and_retry(f"{workload.name} {mode}", partial(measure, workload, mode))
