"""The `models` stage: every shipped kind of model with the default settings, against the CPU."""

import shutil
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from .host import Host
from .runs import Job, Run, compare_bytes, compare_losses
from .stage import Failed, Stage, at_once

# Every step takes the same batch, so the loss falls by far more than its rounding, unless the gradients are wrong.
FEW_STEPS = (
    "train.steps=3",
    "train.batch_size=4",
    "data.samples=4",
    'schedule={"type": "constant", "warmup_steps": 0}',
    "train.log_every=1",
    "data.eval_samples=4",
)
# With Adam's usual epsilon, the rounding of a gradient near zero would become a whole step.
STEADY_ADAM = 'optimizer={"type": "adamw", "learning_rate": 3e-3, "epsilon": 1e-3}'


def kinds(short: bool) -> dict[str, tuple[str, ...]]:
    """Each kind's config and settings. Unless they are short, heads and lengths are those of cuDNN's usual engines."""
    width, context, pixels = (16, 8, 8) if short else (128, 128, 64)
    blocks = f'"layers": 1, "heads": 2, "width": {width}'

    def text(model: str) -> tuple[str, ...]:
        return (
            "smoke_transformer",
            f'model={{{model}, {blocks}, "context": {context}}}',
            "data.vocabulary=256",
            STEADY_ADAM,
        )

    def images(model: str, *settings: str) -> tuple[str, ...]:
        return "smoke_resnet", f"model={{{model}}}", f"data.image_size={pixels}", *settings

    vit = f'"type": "vit", {blocks}, "patch": 4'
    graphs = ("data.max_nodes=5", "data.eval_nodes=7", "data.levels=2")
    return {
        "resnet": images(f'"type": "resnet", "depth": {8 if short else 50}', "optimizer.learning_rate=0.001"),
        "vit": images(vit, STEADY_ADAM),
        "prompted vit": images(
            vit + ', "prompts": {"length": 1}', STEADY_ADAM, "continual.tasks=2", "data.classes=4", "data.samples=16"
        ),
        "gpt": text('"type": "gpt", "dropout": 0.1'),
        "llama": text('"type": "llama", "kv_heads": 1'),
        "seq2seq": text('"type": "seq2seq"'),
        "reformer": text('"type": "reformer", "attention": "hashed", "hashed_chunk": 4, "reversible": true'),
        "graph transformer": ("clrs_bfs", f"model.width={width}", "model.steps=2", *graphs, STEADY_ADAM),
    }


def job_of(stage: Stage, host: Host, kind: str) -> Job:
    config, *settings = kinds(host.short)[kind]
    return Job(stage, host, config, (*FEW_STEPS, *settings))


def copy_until(stage: Stage, run: Run, checkpoints: int) -> Path:
    """Copies a run's folder with only its first checkpoints."""
    copy = stage.new_folder() / "run"
    later = shutil.ignore_patterns(*(checkpoint.name for checkpoint in run.checkpoints()[checkpoints:]))
    shutil.copytree(run.folder, copy, ignore=later)
    return copy


def resume(job: Job, settings: list[str], ranks: int = 1) -> str:
    """Autotuning may choose other engines in each fresh run, so a copy of the run is resumed from its first step."""
    whole = job.train([*settings, "checkpoint.every_steps=1"], ranks)
    copy = copy_until(job.stage, whole, checkpoints=1)
    return compare_bytes(job.train(settings, ranks, copy), whole, "the unbroken run")


def repeat(job: Job, retry: list[str]) -> str:
    first, second = (job.train(["cuda.autotune=false", *retry]) for _ in range(2))
    return compare_bytes(second, first, "the first run")


def generate(job: Job, model: Run, retry: list[str]) -> str:
    """Compares generated text with the CPU's, in f32, where rounding is unlikely to change the likeliest token."""
    flags = ["--prompt", "a", "--max-tokens", "4", "--beams", "2", "--precision", "f32", "--json"]
    commands = (
        job.host.lockstep("generate", model.folder, *flags, settings=retry, device=each) for each in ("", "cpu")
    )
    actual, expected = (
        job.stage.run(command, job.host.shared_environment(1)).expect().json_lines() for command in commands
    )
    if actual != expected:
        raise Failed(f"it generates {actual}, and the CPU {expected}")
    return "the CPU's tokens"


def run(stage: Stage, host: Host) -> None:
    def check_kind(kind: str) -> None:
        job = job_of(stage, host, kind)
        on_cpu = cache(job.train_on_cpu)
        stage.check_and_retry(kind, lambda retry: compare_losses(job.train(retry), on_cpu(), "the CPU's"))
        if kind in ("llama", "seq2seq"):
            stage.check_and_retry(f"{kind} generates", lambda retry: generate(job, on_cpu(), retry))
        if kind in ("resnet", "gpt"):
            # Each device draws its own masks for attention, so this dropout is left out of the comparison above.
            masked = replace(job, settings=(*job.settings, "model.attention_dropout=0.1")) if kind == "gpt" else job
            stage.check_and_retry(f"{kind} repeats", partial(repeat, masked))
            stage.check_and_retry(f"{kind} resumes", partial(resume, masked))

    stage.retries_share_a_card = True
    at_once(*(partial(check_kind, kind) for kind in kinds(host.short)))
