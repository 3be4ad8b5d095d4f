"""The `training` stage: two shipped configs on their real data, with the default settings."""

import gzip
import json
from pathlib import Path

from . import bundle, data
from .host import ROOT, Host
from .runs import Job, compare_losses
from .stage import Failed, Skipped, Stage

LEAST_ACCURACY = 0.90
MOST_NATS_A_BYTE = 2.10
EPOCHS = 2  # As in configs/fashion_mnist.json.

# A few steps cannot reach the targets above, so a short run is compared with the CPU's losses instead.
SHORT = ("train.steps=4", "train.epochs=null", "train.log_every=1", "schedule.warmup_steps=0")


def locate(debians: Path) -> Path:
    path = ROOT / data.place_in_bundle(debians) if bundle.is_bundle(ROOT) else debians
    if not path.exists():
        raise Skipped(f"there is no {path}; install Debian's dataset-fashion-mnist and jargon-text")
    return path


def path_setting(key: str, path: Path) -> str:
    return f"{key}={json.dumps(str(path))}"


def train_on_images(stage: Stage, host: Host, retry: list[str]) -> str:
    folder = locate(data.FASHION_MNIST)
    if host.short:
        whole, folder = folder, stage.new_folder() / "few"
        # One batch, so that the loss falls by far more than its rounding.
        data.copy_first_images(whole, folder, training=8, evaluation=8)
        settings = (path_setting("data.path", folder), *SHORT, "train.batch_size=8", "optimizer.learning_rate=0.001")
        job = Job(stage, host, "fashion_mnist", settings)
        return compare_losses(job.train(retry), job.train_on_cpu(), "the CPU's")

    # A subset of the images is trained on for as many steps as the whole set would be.
    images = data.count_images(folder)
    epochs = f"train.epochs={EPOCHS * data.TRAINING_IMAGES / images}"
    run = Job(stage, host, "fashion_mnist", (path_setting("data.path", folder), epochs)).train(retry)
    accuracy = run.summary["eval"]["accuracy"]
    finding = (
        f"{accuracy:.2%} from {images:,} images, in {run.summary['precision']} and {run.summary['wall_time']:.0f} s"
    )
    if not accuracy >= LEAST_ACCURACY:
        raise Failed(f"{finding}, and it must reach {LEAST_ACCURACY:.0%}")
    return finding + run.warnings


def train_on_text(stage: Stage, host: Host, retry: list[str]) -> str:
    file = locate(data.JARGON)
    if host.short:
        start = stage.new_folder() / "start.txt"
        start.write_bytes(b"".join(gzip.decompress(file.read_bytes()).splitlines(keepends=True)[:200]))
        job = Job(stage, host, "text_bytes", (path_setting("data.train", start), *SHORT, "train.batch_size=2"))
        return compare_losses(job.train(retry, ranks=2), job.train_on_cpu(), "the CPU's")

    run = Job(stage, host, "text_bytes", (path_setting("data.train", file),)).train(retry, ranks=2)
    loss = run.summary["eval"]["loss"]
    finding = f"{loss:.3f} nats a byte on two ranks, in {run.summary['precision']} and {run.summary['wall_time']:.0f} s"
    if not loss <= MOST_NATS_A_BYTE:
        raise Failed(f"{finding}, and it must reach {MOST_NATS_A_BYTE:.2f}")
    return finding + run.warnings


def run(stage: Stage, host: Host) -> None:
    stage.check_and_retry("fashion_mnist", lambda retry: train_on_images(stage, host, retry))
    stage.check_and_retry("text_bytes", lambda retry: train_on_text(stage, host, retry))
