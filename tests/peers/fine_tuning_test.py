"""Fine-tuning a pretrained ResNet-18, step by step beside PyTorch.

Each batch is the whole set and nothing is augmented, so both see the same samples, in whatever order.
"""

import json

import pytest
import torch
from safetensors.torch import load_file
from torchvision.datasets import ImageFolder

from models import apply_gradients, freeze, make_optimizer
from support import MODELS, timm_model, timm_pixels, train

PRETRAINED = MODELS / "timm/resnet18.a1_in1k"
IMAGE_SIZE = 96
STEPS = 20
LOSS_TOLERANCE = 1e-3
# Evaluation amplifies rounding further: after 20 steps, PyTorch's channels-last loss is 2e-3 from its own in fp64.
EVALUATED_STEP = 3
# Fine-tuning amplifies rounding. Given its batch in reverse order, PyTorch strays from its own curve by 2e-4 at this
# rate, and by 9e-4 at ten times the rate.
OPTIMIZER = {"type": "sgd", "learning_rate": 0.001, "momentum": 0.9, "nesterov": True, "weight_decay": 0.01}


def last_weights(run):
    return load_file(max(run.glob("checkpoints/step-*")) / "model.safetensors")


def pytorch_losses(config, head, samples, frozen):
    """Each step's loss, and the loss in evaluation after EVALUATED_STEP."""
    model = timm_model(PRETRAINED)
    files, labels = zip(*samples, strict=True)
    pixels, labels = timm_pixels(model, files, input_size=(3, IMAGE_SIZE, IMAGE_SIZE)), torch.tensor(labels)
    model.reset_classifier(len(head["bias"]))
    model.fc.load_state_dict(head)
    freeze(model.train(), frozen)
    optimizer = make_optimizer(model, config["optimizer"])
    losses = []
    for step in range(1, STEPS + 1):
        loss = torch.nn.functional.cross_entropy(model(pixels), labels)
        loss.backward()
        apply_gradients(model, optimizer, config)
        losses.append(loss.item())
        if step == EVALUATED_STEP:
            evaluation = torch.nn.functional.cross_entropy(model.eval()(pixels), labels).item()
            freeze(model.train(), frozen)
    return losses, evaluation


@pytest.mark.parametrize(
    "frozen",
    [{}, {"stage2": "layer2", "stage3.block0.*.norm": "layer3.0.bn1 layer3.0.bn2 layer3.0.downsample.1"}],
    ids=["plain", "frozen_middle"],
)
def test_loss_curve(frozen, image_folder, tmp_path, report):
    samples = ImageFolder(image_folder).samples
    config = {
        "model": {"pretrained": PRETRAINED, "freeze": list(frozen), "resize": "timm_crop", "batch_norm": "local"},
        "data": {
            "type": "image_folder",
            "train": image_folder,
            "eval": image_folder,
            "image_size": IMAGE_SIZE,
            "augment": [],
        },
        "optimizer": OPTIMIZER,
        "schedule": {"type": "constant", "warmup_steps": 0},
        "train": {"steps": STEPS, "batch_size": len(samples), "micro_batch_size": len(samples), "log_every": 1},
    }
    config["train"] |= {"fit_head": False, "class_weights": "none", "eval_every": EVALUATED_STEP}
    config["optimizer"] = OPTIMIZER | {"clip_norm": 0}
    start = last_weights(train(tmp_path / "start", config, "--set", "optimizer.learning_rate=0", "--stop-after", 1))
    run = train(tmp_path / "run", config)
    records = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    ours = [record["loss"] for record in records if record["split"] == "train"]
    our_evaluation = {record["step"]: record["loss"] for record in records if record["split"] == "eval"}[EVALUATED_STEP]

    head = {name: start[f"head.{name}"] for name in ("weight", "bias")}
    theirs, their_evaluation = pytorch_losses(config, head, samples, " ".join(frozen.values()).split())
    difference = max(abs(our - their) for our, their in zip(ours, theirs, strict=True))
    report(
        f"{STEPS} losses from {theirs[0]:.3f} to {theirs[-1]:.3f} within {difference:.1e}; "
        f"in evaluation {their_evaluation:.3f} within {abs(our_evaluation - their_evaluation):.1e}"
    )
    assert theirs[-1] < theirs[0] - 0.5
    assert difference < LOSS_TOLERANCE
    assert our_evaluation == pytest.approx(their_evaluation, abs=LOSS_TOLERANCE)
