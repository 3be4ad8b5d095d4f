"""Runs Lockstep, and its peers on the same image files."""

import json
import os
import subprocess
from pathlib import Path

import timm
import torch
from PIL import Image
from safetensors.torch import load_file
from transformers import AutoImageProcessor, AutoModelForImageClassification

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("LOCKSTEP_PROGRAM", ROOT / "build" / "lockstep")).resolve()
MODELS = Path(os.environ.get("LOCKSTEP_MODELS", ROOT / "build" / "models")).resolve()
LOGIT_TOLERANCE = 1e-3


def lockstep(command, *arguments):
    """The JSON lines that it prints."""
    flags = [] if command in ("export", "tokenize") else ["--device", "cpu", "--precision", "f32", "--threads", "1"]
    done = subprocess.run([PROGRAM, command, *map(str, arguments), *flags], capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def write_json(path, value):
    path.write_text(json.dumps(value, default=str))
    return path


def train(folder, config, *arguments):
    lockstep("train", write_json(folder.with_suffix(".json"), config), "--output", folder, *arguments)
    return folder


def embed(model, files, scratch, layer="head"):
    output = scratch / "embedded.safetensors"
    lockstep("embed", model, *files, "--layer", layer, "--output", output)
    return load_file(output)[layer].clone()


def largest_difference(ours, theirs):
    assert ours.shape == theirs.shape
    # Outputs that hardly depend on the image would agree whatever was done to it.
    assert theirs.std(0).max() > 20 * LOGIT_TOLERANCE
    return (ours - theirs).abs().max().item()


def assert_same_top(predictions, files, logits, labels):
    assert [line["file"] for line in predictions] == [str(file) for file in files]
    for line, row in zip(predictions, logits, strict=True):
        expected = [(index, labels[index]) for index in row.topk(min(5, len(row))).indices.tolist()]
        assert [(entry["index"], entry["label"]) for entry in line["top"]] == expected, line["file"]


def transformers_pixels(folder, files, mode="RGB", **options):
    processor = AutoImageProcessor.from_pretrained(folder, **options)
    return processor([Image.open(file).convert(mode) for file in files], return_tensors="pt").pixel_values


def transformers_classifier(folder):
    model, report = AutoModelForImageClassification.from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True
    )
    assert not any(report.values()), report
    return model.requires_grad_(False)


def timm_model(folder):
    return timm.create_model(f"local-dir:{folder}", pretrained=True).eval()


def timm_pixels(model, files, **changes):
    transform = timm.data.create_transform(**timm.data.resolve_data_config(changes, model=model))
    return torch.stack([transform(Image.open(file).convert("RGB")) for file in files])


def timm_logits(folder, files):
    model = timm_model(folder).requires_grad_(False)
    return model(timm_pixels(model, files))
