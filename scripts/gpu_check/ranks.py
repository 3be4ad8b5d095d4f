"""The `ranks` stage: every collective, and two ranks that train as the CPU's do, on two cards or both on one."""

from functools import cache, partial

from .host import Host
from .models import job_of, resume
from .runs import compare_bytes, compare_losses, mpirun, on_ranks
from .stage import Retriable, Skipped, Stage

# Together these settings all-reduce f32 and bf16, reduce-scatter both, and all-gather.
EXCHANGES = {
    "plain": [],
    "bf16 gradients": ["train.gradient_precision=bf16"],
    "sharded": ["train.shard_optimizer=true"],
    "sharded bf16 gradients": ["train.shard_optimizer=true", "train.gradient_precision=bf16"],
}


def run(stage: Stage, host: Host) -> None:
    gpt, resnet = job_of(stage, host, "gpt"), job_of(stage, host, "resnet")
    on_cpu = cache(gpt.train_on_cpu)

    def collectives(retry: list[str]) -> str:
        done = on_ranks(stage, host, host.lockstep("doctor", "--cases", "collectives/", settings=retry), ranks=2)
        place = {0: "on the CPU", 1: "on one card, over loopback"}.get(len(host.cards), "on two cards")
        passed = [line.removeprefix("ok").strip() for line in done.output().splitlines() if line.startswith("ok")]
        return f"{len(passed)} are exact {place}; {passed[0]}"

    def exchange(settings: list[str], retry: list[str]) -> str:
        return compare_losses(gpt.train(settings + retry, ranks=2), on_cpu(), "one rank's on the CPU")

    def reproduce(retry: list[str]) -> str:
        settings = ["train.reproducible=true", "train.micro_batch_size=2", *retry]
        return compare_bytes(resnet.train(settings, ranks=2), resnet.train(settings), "one rank's run")

    def refusal() -> str:
        if host.device != "cuda":
            raise Skipped("ranks may share a CPU")
        command = [*mpirun(2), *host.lockstep("doctor", "--cases", "collectives/")]
        return stage.run(command, host.shared_environment(1)).expect(2).complaint()

    checks: dict[str, Retriable] = {
        "collectives": collectives,
        **{name: partial(exchange, settings) for name, settings in EXCHANGES.items()},
        "reproducible": reproduce,
        "resumes": partial(resume, resnet, ranks=2),
    }
    # Two ranks on one card spin in NCCL's kernels for whole time slices, so they get the card to themselves.
    for name, work in checks.items():
        stage.check_and_retry(name, work)
    stage.check("shared card refused", refusal)
