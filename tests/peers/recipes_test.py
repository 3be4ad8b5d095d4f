"""Augmentations and losses against torchvision's and timm's, for the same random draws."""

import json

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from sklearn.utils.class_weight import compute_sample_weight
from timm.loss import BinaryCrossEntropy, SoftTargetCrossEntropy
from torch.nn import functional

import augmenting
from augmenting import Draws
from support import train

SIZE = (72, 88)
MEAN, DEVIATION = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def to_bytes(images):
    return (
        ((images * torch.tensor(DEVIATION)[:, None, None] + torch.tensor(MEAN)[:, None, None]) * 255)
        .round()
        .to(torch.uint8)
    )


def first_step(folder, images, name, batch_size, data=None, model=None, **settings):
    """The model's input [N, C, H, W], its logits and their gradient, and the loss."""
    config = {
        "model": {"type": "vit", "layers": 1, "width": 8, "heads": 1, "patch": 8, **(model or {})},
        "data": {
            "type": "image_folder",
            "train": images,
            "eval_fraction": 0,
            "image_size": SIZE,
            "augment": False,
            **(data or {}),
        },
        "train": {"steps": 1, "batch_size": batch_size, "report_images": False, **settings},
    }
    run = train(folder / name, config, "--dump", "input", "--dump", "head")
    dump = load_file(run / "dump-00000001.safetensors")
    loss = json.loads((run / "summary.json").read_text())["loss"]
    return (
        dump["activation/input"].permute(0, 3, 1, 2),
        dump["activation/head"],
        batch_size * dump["activation_gradient/head"],
        loss,
    )


EDITS = {
    "vertical_flip": lambda image, draws, _: augmenting.vertical_flip(image, draws),
    "color_jitter": lambda image, draws, _: augmenting.color_jitter(image, draws, [0.4, 1.2, 0.4, 0.3]),
    "trivial_augment": augmenting.trivial_augment,
    "rand_augment": lambda image, draws, interpolation: augmenting.rand_augment(image, draws, interpolation, 9, MEAN),
}


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
@pytest.mark.parametrize("name", EDITS)
def test_an_edit_gives_its_librarys_pixels(tmp_path, image_folder, report, name, interpolation):
    model = {"interpolation": interpolation}
    plain = to_bytes(first_step(tmp_path, image_folder, "plain", 640, model=model)[0])
    data = {"augment": name, "jitter": [0.4, 1.2, 0.4, 0.3]}
    ours = to_bytes(first_step(tmp_path, image_folder, "edited", 640, data, model)[0])
    images = [Image.fromarray(image.permute(1, 2, 0).numpy()) for image in plain]
    theirs = np.stack([EDITS[name](image, Draws(position), interpolation) for position, image in enumerate(images)])
    differences = (ours.int() - torch.from_numpy(theirs).permute(0, 3, 1, 2).int()).abs()
    report(f"{differences.count_nonzero()} of {differences.numel()} bytes differ, by at most {differences.max()}")
    assert (ours != plain).flatten(1).any(1).sum() > 250
    assert differences.max() == 0, differences.flatten(1).count_nonzero(1).nonzero().flatten()


def test_erasing_gives_torchvisions_boxes_and_normal_noise(tmp_path, image_folder):
    plain = first_step(tmp_path, image_folder, "plain", 128)[0]
    data = {"augment": "erase", "erase_probability": 0.6}
    ours = first_step(tmp_path, image_folder, "zeros", 128, data)[0]
    assert torch.equal(ours, torch.stack([augmenting.erase(image, Draws(at), 0.6) for at, image in enumerate(plain)]))
    noisy = first_step(tmp_path, image_folder, "noise", 128, {**data, "erase_fill": "noise"})[0]
    assert torch.equal(noisy[ours != 0], plain[ours != 0])
    assert abs(noisy[ours == 0].mean()) < 0.01
    assert abs(noisy[ours == 0].std() - 1) < 0.01


def labels_of(logits, gradient):
    return (logits.softmax(1) - gradient).argmax(1).tolist()


@pytest.mark.parametrize(
    ("settings", "criterion"),
    [
        ({"label_smoothing": 0.1}, SoftTargetCrossEntropy()),
        ({"label_smoothing": 0.1, "loss": "binary"}, BinaryCrossEntropy()),
        ({"label_smoothing": 0, "loss": "binary", "binary_threshold": 0.2}, BinaryCrossEntropy(target_threshold=0.2)),
    ],
)
def test_mixed_images_and_losses_are_timms(tmp_path, image_folder, report, settings, criterion):
    plain, *outputs, _ = first_step(tmp_path, image_folder, "plain", 64)
    labels, plain = labels_of(*outputs), to_bytes(plain).numpy()
    ours, logits, gradient, loss = first_step(
        tmp_path, image_folder, "mixed", 64, {"mixup": 0.8, "cutmix": 1}, **settings
    )
    options = {"mixup_alpha": 0.8, "cutmix_alpha": 1, "label_smoothing": settings["label_smoothing"], "num_classes": 4}
    pairs = [
        augmenting.mix_pair(list(plain[at : at + 2]), labels[at : at + 2], Draws(at, place="mix"), **options)
        for at in range(0, 64, 2)
    ]
    assert torch.equal(to_bytes(ours), torch.cat([images for images, _ in pairs]))
    theirs = criterion(logits.requires_grad_(), torch.cat([targets for _, targets in pairs]))
    theirs.backward()
    report(f"the losses differ by {abs(loss - theirs.item()):.1e}")
    assert loss == pytest.approx(theirs.item(), abs=1e-6)
    torch.testing.assert_close(gradient, 64 * logits.grad, atol=1e-6, rtol=0)


def test_balanced_weights_are_scikit_learns(tmp_path, image_folder):
    for name, count in {"cat": 8, "rocket": 2, "café": 5}.items():
        (tmp_path / "uneven" / name).mkdir(parents=True)
        for index in range(count):
            (tmp_path / "uneven" / name / f"{index}.jpg").symlink_to(image_folder / name / f"{index}.jpg")
    labels = labels_of(*first_step(tmp_path, tmp_path / "uneven", "plain", 15)[1:3])
    _, logits, _, loss = first_step(tmp_path, tmp_path / "uneven", "weighted", 15, class_weights="balanced")
    losses = functional.cross_entropy(logits, torch.tensor(labels), reduction="none").numpy()
    assert loss == pytest.approx((losses * compute_sample_weight("balanced", labels)).mean(), abs=1e-6)
