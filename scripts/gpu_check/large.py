"""The `large` stage: tensors of more than 2^31 elements, which no op's test case has."""

import math
from functools import partial

from .host import ROOT, Host
from .runs import Job, compare_losses
from .stage import Failed, Skipped, Stage

TWO_STEPS = ("train.steps=2", "train.log_every=1", "data.eval_samples=0", 'schedule={"type": "constant"}')
PARTS = 4
# Gradient norms are compared, since an early loss says little about the backward pass. Batch norm makes them differ a
# little when the batch is split.
NORM_TOLERANCE = 0.05

# Each job has its config, the batch size that takes a tensor past 2^31 elements, and its settings.
WIDE_GPT = 'model={"type": "gpt", "layers": 1, "heads": 1, "width": 64, "feed_forward": 45056, "context": 1024}'
JOBS = {
    # The large tensors are the logits and the feed-forward block's hidden layer.
    "transformer": ("smoke_transformer", 48, [WIDE_GPT, "data.vocabulary=50257", "train.loss_chunk=65536"]),
    # The large tensors are in the first stage. Batch norm's statistics are nearly equal in any part of such a batch.
    "resnet": ("smoke_resnet", 2688, ["data.image_size=224", "data.samples=2688", "optimizer.learning_rate=0.003"]),
}


def compare_with_parts(stage: Stage, host: Host, name: str, retry: list[str]) -> str:
    config, batch_size, settings = JOBS[name]
    job = Job(stage, host, config, (*settings, *TWO_STEPS, f"train.batch_size={batch_size}"))
    whole = f"train.micro_batch_size={batch_size}"

    arguments = ["plan", str(ROOT / f"configs/{config}.json"), "--json", "--ranks", "1"]
    command = host.lockstep(*arguments, settings=[*job.settings, whole, "train.recompute=false"])
    plan = stage.run(command, host.shared_environment(1)).expect().json_lines()[-1]
    largest = max(math.prod(layer["shape"]) for layer in plan["layers"])
    if largest <= 2**31:
        raise Failed(f"its largest tensor has only {largest:,} elements")
    if host.short or not plan["fits"]:
        raise Skipped(
            f"a tensor of {largest:,} elements takes a job of {plan['memory_bytes']['total'] / 2**30:.0f} GiB"
        )

    in_parts = job.train([f"train.micro_batch_size={batch_size // PARTS}", *retry])
    at_once = job.train([whole, *retry])
    norm, expected = (run.metric("gradient_norm")[0] for run in (at_once, in_parts))
    if norm is None or abs(norm - expected) > NORM_TOLERANCE * expected:
        raise Failed(f"the first gradient's norm is {norm}, and {expected} in {PARTS} micro-batches")
    return f"{largest:,} elements: " + compare_losses(at_once, in_parts, f"{PARTS} micro-batches'")


def run(stage: Stage, host: Host) -> None:
    for name in JOBS:
        stage.check_and_retry(name, partial(compare_with_parts, stage, host, name))
