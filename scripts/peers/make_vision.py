"""Writes tests/data/vision: what the libraries of vision give, for the tests that need no Python.

`convnext` and `dinov2` are folders that transformers saved, and logits.json has their logits for an image in
tests/data/images. edits.json has checksums of that image under torchvision's and timm's augmentations, for Lockstep's
draws. images.parquet is a table of Hugging Face's datasets, and scores.json has scikit-learn's metrics of some logits.
"""

import json
import shutil
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path

import datasets
import numpy as np
import torch
import transformers
from PIL import Image
from sklearn import metrics

import augmenting
from augmenting import Draws

DATA = Path(__file__).resolve().parents[2] / "tests" / "data"
FOLDER = DATA / "vision"
PHOTO = Image.open(DATA / "images" / "rgb.png").convert("RGB")
POSITIONS = 200


def write_models() -> None:
    convnext = transformers.ConvNextConfig(depths=[1, 1, 2, 1], hidden_sizes=[4, 6, 8, 8], num_labels=3)
    dinov2 = transformers.Dinov2Config(
        hidden_size=8, num_hidden_layers=2, num_attention_heads=2, patch_size=4, image_size=28, num_labels=3
    )
    processors = {
        "convnext": transformers.ConvNextImageProcessorPil(size={"shortest_edge": 44}),
        "dinov2": transformers.BitImageProcessorPil(size={"shortest_edge": 18}, crop_size={"height": 16, "width": 16}),
    }
    logits = {}
    for name, config in {"convnext": convnext, "dinov2": dinov2}.items():
        model = transformers.AutoModelForImageClassification.from_config(config).eval().requires_grad_(False)
        for parameter in model.parameters():
            parameter.add_(0.3 * torch.randn_like(parameter))
        model.save_pretrained(FOLDER / name)
        processors[name].save_pretrained(FOLDER / name)
        logits[name] = model(**processors[name](PHOTO, return_tensors="pt")).logits[0].tolist()
    (FOLDER / "logits.json").write_text(json.dumps(logits) + "\n")


def write_edits() -> None:
    edits: dict[str, Callable[[Image.Image, Draws], Image.Image]] = {
        "vertical_flip": augmenting.vertical_flip,
        "color_jitter": partial(augmenting.color_jitter, ranges=[0.4, 1.2, 0.4, 0.3]),
        "trivial_augment": partial(augmenting.trivial_augment, interpolation="bilinear"),
        "rand_augment": partial(
            augmenting.rand_augment, interpolation="bicubic", magnitude=7, mean=[0.485, 0.456, 0.406]
        ),
    }
    checksums = {
        name: zlib.crc32(b"".join(edit(PHOTO, Draws(position)).tobytes() for position in range(POSITIONS)))
        for name, edit in edits.items()
    }
    ones = torch.ones(1, PHOTO.height, PHOTO.width, dtype=torch.uint8)
    checksums["erase"] = zlib.crc32(
        torch.cat([augmenting.erase(ones, Draws(position), 0.5) for position in range(POSITIONS)]).numpy().tobytes()
    )
    pixels = np.array(PHOTO).transpose(2, 0, 1)
    pairs = [
        augmenting.mix_pair(
            [pixels, 255 - pixels], [0, 1], Draws(position, place="mix"), mixup_alpha=0.8, cutmix_alpha=1
        )[0]
        for position in range(0, POSITIONS, 2)
    ]
    checksums["mix"] = zlib.crc32(torch.cat(pairs).permute(0, 2, 3, 1).numpy().tobytes())
    (FOLDER / "edits.json").write_text(json.dumps(checksums) + "\n")


def write_table() -> None:
    names = ["zebra", "ant", "unused", "moth"]
    images = [PHOTO.crop((row, 0, row + 5, 4)) for row in range(7)]
    columns = {"image": images, "label": [0, 1, 3, 0, 1, 3, -1], "tags": [[0], [1, 3], [], [0], [1], [3], [0, 1]]}
    label = datasets.ClassLabel(names=names)
    features = datasets.Features({"image": datasets.Image(), "label": label, "tags": datasets.List(label)})
    datasets.Dataset.from_dict(columns, features).to_parquet(FOLDER / "images.parquet")


def write_scores() -> None:
    chance = np.random.default_rng(0)
    labels = np.minimum(chance.geometric(0.3, 40) - 1, 6)
    present = chance.random((40, 7)) < 0.25
    logits = (chance.normal(-1, 1, (40, 7)) + 2 * present + np.eye(7)[labels]).round(3)
    chosen = logits > 0
    scores = {
        "logits": logits.tolist(),
        "labels": labels.tolist(),
        "several_labels": [np.flatnonzero(row).tolist() for row in present],
        "of_one": {
            "top5_accuracy": metrics.top_k_accuracy_score(labels, logits, k=5, labels=range(7)),
            "balanced_accuracy": metrics.balanced_accuracy_score(labels, logits.argmax(1)),
        },
        "of_several": {
            "accuracy": metrics.accuracy_score(present, chosen),
            "balanced_accuracy": np.mean(
                [metrics.balanced_accuracy_score(present[:, at], chosen[:, at]) for at in range(7)]
            ),
            "f1": metrics.f1_score(present, chosen, average="macro"),
        },
    }
    (FOLDER / "scores.json").write_text(json.dumps(scores, separators=(",", ":")) + "\n")


def main() -> None:
    torch.manual_seed(0)
    shutil.rmtree(FOLDER, ignore_errors=True)
    write_models()
    write_edits()
    write_table()
    write_scores()


if __name__ == "__main__":
    main()
