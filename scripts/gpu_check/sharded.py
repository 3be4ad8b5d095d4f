"""The `sharded` stage: weights that are sharded over the host's cards, against whole ones."""

from dataclasses import replace
from functools import cache, partial

from .host import ROOT, Host
from .models import copy_until, job_of
from .runs import Run, compare_bytes, compare_losses, on_ranks
from .stage import Retriable, Skipped, Stage
from .workloads import TIMED_STEPS

WHOLE = ["train.shard_weights=false", "train.shard_optimizer=false"]
TIMED_CONFIG = ROOT / "configs/llama_400m_fake.json"
TINY_LLAMA = ['model={"type": "llama", "layers": 2, "heads": 2, "width": 32, "context": 16}', "data.vocabulary=100"]


def sharded_over(ranks: int) -> list[str]:
    return ["train.shard_weights=true", f"train.shard_ranks={ranks}"]


def run(stage: Stage, host: Host) -> None:
    ranks = max(2, len(host.cards) // 2 * 2)  # An even number, so that the ranks can also form two groups.
    # With three blocks, a block's gathered weights can take the place of an earlier block's.
    llama = job_of(stage, host, "llama")
    sizes = ("model.layers=3", f"train.batch_size={2 * ranks}", f"data.samples={2 * ranks}")
    llama = replace(llama, settings=(*llama.settings, *sizes))

    @cache
    def train_whole(*retry: str) -> Run:
        return llama.train([*WHOLE, *retry], ranks)

    def against_whole(settings: list[str], retry: list[str]) -> str:
        finding = compare_losses(llama.train(settings + retry, ranks), train_whole(*retry), "whole weights'")
        return f"on {ranks} ranks, {finding}"

    def two_groups(retry: list[str]) -> str:
        if ranks < 4:
            raise Skipped("two groups of ranks need four cards")
        return against_whole(sharded_over(ranks // 2), retry)

    def resume(retry: list[str]) -> str:
        """The second of three steps is sharded, so both last checkpoints are of one rank, and have the same files."""
        same = ["train.reproducible=true", "train.micro_batch_size=1", "checkpoint.every_steps=1", *retry]
        unbroken = llama.train(same + WHOLE)
        sharded = llama.train(same + sharded_over(ranks), ranks, copy_until(stage, unbroken, checkpoints=1))
        resumed = llama.train(same + WHOLE, 1, copy_until(stage, sharded, checkpoints=2))
        return f"whole, sharded over {ranks} and whole again: {compare_bytes(resumed, unbroken, 'the unbroken run')}"

    def timed(retry: list[str]) -> str:
        if len(host.cards) == 1:
            raise Skipped("two ranks on one card would only time their time slices")
        size = TINY_LLAMA if host.short else ["model.context=2048"]
        arguments = ["bench", str(TIMED_CONFIG), "--steps", str(2 if host.short else TIMED_STEPS)]
        findings = []
        for mode, settings in {"sharded": sharded_over(ranks), "whole": WHOLE}.items():
            command = host.lockstep(*arguments, settings=[*size, f"train.batch_size={ranks}", *settings, *retry])
            result = on_ranks(stage, host, command, ranks).json_lines()[-1]
            stage.measurements.append({"workload": TIMED_CONFIG.stem, "mode": ", ".join([mode, *retry]), **result})
            gibibytes = result["peak_memory_bytes"] / 2**30
            findings.append(f"{mode}: {1000 * result['step_seconds']:.1f} ms a step in {gibibytes:.1f} GiB")
        return f"on {ranks} ranks, {'; '.join(findings)}"

    leaner = ["train.micro_batch_size=1", "train.recompute=true"]
    checks: dict[str, Retriable] = {
        "losses": partial(against_whole, sharded_over(ranks)),
        "accumulating and recomputing": partial(against_whole, sharded_over(ranks) + leaner),
        "two groups": two_groups,
        "resumes with another sharding": resume,
        "timed": timed,
    }
    for name, work in checks.items():
        stage.check_and_retry(name, work)
