"""Other kinds of model folder, with random weights, as the libraries save them."""

import pytest
import timm
import torch
import transformers
from timm.models import save_for_hf

from support import (
    LOGIT_TOLERANCE,
    embed,
    largest_difference,
    timm_logits,
    timm_pixels,
    train,
    transformers_classifier,
    transformers_pixels,
)

SMALL_VIT = {"hidden_size": 48, "num_hidden_layers": 2, "num_attention_heads": 3, "intermediate_size": 80}


def disturb(model):
    """New biases are all 0 and new gains all 0 or 1, which would hide one that is loaded into the wrong place."""
    for parameter in model.requires_grad_(False).parameters():
        parameter.add_((0.1 if parameter.dim() == 1 else 0.02) * torch.randn_like(parameter))
    return model


def learn_statistics(model, pixels):
    """With those that it starts with, a deep network's activations vanish or explode."""
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
    model.train()(pixels)


@pytest.mark.parametrize("name", ["resnet50.a1_in1k", "vit_tiny_patch16_224.augreg_in21k_ft_in1k"])
def test_timm(name, photos, tmp_path, report):
    model = disturb(timm.create_model(name, num_classes=7))
    learn_statistics(model, timm_pixels(model, photos))
    save_for_hf(model, tmp_path, safe_serialization=True)
    difference = largest_difference(embed(tmp_path, photos, tmp_path), timm_logits(tmp_path, photos))
    report(f"logits within {difference:.1e}")
    assert difference < LOGIT_TOLERANCE


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("kind", ["resnet", "vit"])
def test_16_bit_weights(kind, dtype, photos, tmp_path, report):
    if kind == "vit":
        config = transformers.ViTConfig(**SMALL_VIT, image_size=64, num_labels=7)
        processor = transformers.ViTImageProcessorPil(size={"height": 64, "width": 64})
    else:
        widths = [64, 128, 256, 512]
        config = transformers.ResNetConfig(layer_type="basic", depths=[2] * 4, hidden_sizes=widths, num_labels=7)
        processor = transformers.ConvNextImageProcessorPil(size={"shortest_edge": 96})
    processor.save_pretrained(tmp_path)
    pixels = transformers_pixels(tmp_path, photos, backend="pil")
    model = disturb(transformers.AutoModelForImageClassification.from_config(config))
    learn_statistics(model, pixels)
    model.to(getattr(torch, dtype)).save_pretrained(tmp_path)

    difference = largest_difference(embed(tmp_path, photos, tmp_path), transformers_classifier(tmp_path)(pixels).logits)
    report(f"logits within {difference:.1e}")
    assert difference < LOGIT_TOLERANCE


@pytest.mark.parametrize("use", ["embed", "pretrained"])
def test_headless_vit(use, photos, image_folder, tmp_path, report):
    folder = ours = tmp_path / "model"
    model = disturb(transformers.ViTModel(transformers.ViTConfig(**SMALL_VIT, image_size=64))).eval()
    model.save_pretrained(folder)
    transformers.ViTImageProcessorPil(size={"height": 64, "width": 64}).save_pretrained(folder)
    if use == "pretrained":
        config = {
            "model": {"pretrained": folder, "freeze": ["*", "!head"]},
            "data": {"type": "image_folder", "train": image_folder},
            "train": {"steps": 2, "batch_size": 8},
        }
        ours = train(tmp_path / "run", config)

    features = model(transformers_pixels(folder, photos, backend="pil")).last_hidden_state[:, 0]
    difference = largest_difference(embed(ours, photos, tmp_path, layer="pool"), features)
    report(f"the class token within {difference:.1e}")
    assert difference < LOGIT_TOLERANCE
