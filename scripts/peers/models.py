"""Lockstep's models and training step, written in PyTorch from the papers and named as Lockstep names them."""

import json
import re
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

Config = dict[str, Any]

STAGES = {18: [2, 2, 2, 2], 34: [3, 4, 6, 3], 50: [3, 4, 6, 3], 101: [3, 4, 23, 3], 152: [3, 8, 36, 3]}
# The normalisation that Lockstep uses for fake images.
PIXEL_MEAN = 0.5
PIXEL_DEVIATION = 0.2


def read_config(path: Path) -> Config:
    config: Config = json.loads(re.sub(r"^\s*//.*$", "", path.read_text(), flags=re.MULTILINE))
    return config


def named(**layers: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(layers))


def conv_norm(inputs: int, outputs: int, kernel: int, stride: int = 1, relu: bool = False) -> nn.Sequential:
    return named(
        conv=nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False),
        norm=nn.BatchNorm2d(outputs),
        relu=nn.ReLU(inplace=True) if relu else nn.Identity(),
    )


class ResidualBlock(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int, bottleneck: bool) -> None:
        super().__init__()
        self.outputs = 4 * width if bottleneck else width
        same_shape = stride == 1 and inputs == self.outputs
        self.shortcut = nn.Identity() if same_shape else conv_norm(inputs, self.outputs, 1, stride)
        if bottleneck:
            self.reduce = conv_norm(inputs, width, 1, relu=True)
            self.spatial = conv_norm(width, width, 3, stride, relu=True)
            self.expand = conv_norm(width, self.outputs, 1)
            self.branch = [self.reduce, self.spatial, self.expand]
        else:
            self.first = conv_norm(inputs, width, 3, stride, relu=True)
            self.second = conv_norm(width, width, 3)
            self.branch = [self.first, self.second]

    def forward(self, x: Tensor) -> Tensor:
        y = x
        for layer in self.branch:
            y = layer(y)
        y += self.shortcut(x)
        return y.relu_()


class ResNet(nn.Module):
    def __init__(self, depth: int, classes: int, image_channels: int = 3) -> None:
        super().__init__()
        if depth in STAGES:
            width, stages = 64, STAGES[depth]
            self.stem = conv_norm(image_channels, width, 7, 2, relu=True).append(nn.MaxPool2d(3, 2, 1))
        else:
            width, stages = 16, [(depth - 2) // 6] * 3
            self.stem = conv_norm(image_channels, width, 3, relu=True)
        self.blocks: list[nn.Module] = []
        channels = width
        for stage, count in enumerate(stages):
            blocks = {}
            for index in range(count):
                stride = 2 if stage > 0 and index == 0 else 1
                blocks[f"block{index}"] = ResidualBlock(channels, width << stage, stride, depth in (50, 101, 152))
                channels = blocks[f"block{index}"].outputs
            self.add_module(f"stage{stage + 1}", named(**blocks))
            self.blocks.extend(blocks.values())
        self.head = nn.Linear(channels, classes)

    def forward(self, images: Tensor) -> Tensor:
        """Takes uint8 [N, H, W, C], which is channels-last once permuted."""
        x = images.permute(0, 3, 1, 2).to(self.head.weight.dtype)
        x = self.stem(x.div_(255).sub_(PIXEL_MEAN).div_(PIXEL_DEVIATION))
        for block in self.blocks:
            x = block(x)
        logits: Tensor = self.head(functional.adaptive_avg_pool2d(x, 1).flatten(1))
        return logits


class Attention(nn.Module):
    def __init__(self, width: int, heads: int, causal: bool = True) -> None:
        super().__init__()
        self.heads, self.causal = heads, causal
        self.norm = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width)
        self.output = nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = (part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in self.qkv(self.norm(x)).chunk(3, 2))
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=self.causal)
        y: Tensor = self.output(mixed.transpose(1, 2).flatten(2))
        return y


class TransformerBlock(nn.Module):
    def __init__(self, width: int, heads: int, as_in_gpt: bool = True) -> None:
        super().__init__()
        self.attention = Attention(width, heads, causal=as_in_gpt)
        self.feed_forward = named(
            norm=nn.LayerNorm(width),
            expand=nn.Linear(width, 4 * width),
            activation=nn.GELU(approximate="tanh" if as_in_gpt else "none"),
            output=nn.Linear(4 * width, width),
        )

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attention(x)
        y: Tensor = x + self.feed_forward(x)
        return y


class Gpt(nn.Module):
    def __init__(self, model: Config, vocabulary: int) -> None:
        super().__init__()
        width = model["width"]
        self.tokens = nn.Embedding(vocabulary, width)
        self.positions = nn.Embedding(model["context"], width)
        self.blocks = [TransformerBlock(width, model["heads"]) for _ in range(model["layers"])]
        for index, block in enumerate(self.blocks):
            self.add_module(f"block{index}", block)
        self.final_norm = nn.LayerNorm(width)
        for parameter in self.parameters():
            if parameter.dim() > 1:
                nn.init.normal_(parameter, std=0.02)

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.tokens(tokens) + self.positions.weight
        for block in self.blocks:
            x = block(x)
        return functional.linear(self.final_norm(x), self.tokens.weight)


class VitForSpeed(nn.Module):
    """A ViT for benchmarks. vit.py wraps transformers' ViT, for checking the arithmetic."""

    def __init__(self, model: Config, data: Config) -> None:
        super().__init__()
        width, patch = model["width"], model["patch"]
        self.patches = channels_last(nn.Conv2d(3, width, patch, patch))
        self.class_token = nn.Parameter(torch.zeros(1, 1, width))
        self.positions = nn.Parameter(0.02 * torch.randn(1 + (data["image_size"] // patch) ** 2, width))
        blocks = (TransformerBlock(width, model["heads"], as_in_gpt=False) for _ in range(model["layers"]))
        self.blocks = nn.Sequential(*blocks)
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, data["classes"]))

    def forward(self, images: Tensor) -> Tensor:
        pixels = images.permute(0, 3, 1, 2).float().div_(255).sub_(PIXEL_MEAN).div_(PIXEL_DEVIATION)
        x = self.patches(pixels).flatten(2).transpose(1, 2)
        x = torch.cat([self.class_token.expand(len(x), -1, -1), x], 1) + self.positions
        logits: Tensor = self.head(self.blocks(x)[:, 0])
        return logits


def make_model(config: Config) -> nn.Module:
    if config["model"]["type"] == "gpt":
        return Gpt(config["model"], config["data"]["vocabulary"])
    return channels_last(ResNet(config["model"]["depth"], config["data"]["classes"]))


def channels_last(model: nn.Module) -> nn.Module:
    for parameter in model.parameters():
        if parameter.dim() == 4:
            parameter.data = parameter.data.contiguous(memory_format=torch.channels_last)
    return model


def freeze(model: nn.Module, layers: list[str]) -> None:
    """Freezes the layers, and puts them in evaluation mode so that batch norm uses and keeps its running statistics."""
    for name in layers:
        if name.endswith(".bias"):
            model.get_parameter(name).requires_grad_(False)
        else:
            model.get_submodule(name).requires_grad_(False).eval()


def make_optimizer(model: nn.Module, settings: Config) -> torch.optim.Optimizer:
    groups = [
        {"params": [p for p in model.parameters() if p.dim() > 1], "weight_decay": settings["weight_decay"]},
        {"params": [p for p in model.parameters() if p.dim() == 1], "weight_decay": 0.0},
    ]
    rate = settings["learning_rate"]
    if settings["type"] == "sgd":
        return torch.optim.SGD(groups, rate, settings["momentum"], nesterov=settings["nesterov"], fused=True)
    if settings["type"] == "adafactor":
        from transformers.optimization import Adafactor  # Imported late, as it costs seconds and memory.

        return Adafactor(groups, rate, relative_step=False)
    adam = torch.optim.AdamW if settings["type"] == "adamw" else torch.optim.Adam
    return adam(groups, rate, tuple(settings["betas"]), settings.get("epsilon", 1e-8), fused=True)


def loss_of(model: nn.Module, config: Config, batch: tuple[Tensor, Tensor], bf16: bool) -> Tensor:
    inputs, labels = batch
    if own_loss := getattr(model, "loss", None):
        return cast(Tensor, own_loss(inputs, labels))
    with torch.autocast(inputs.device.type, torch.bfloat16, enabled=bf16):
        smoothing = config["train"].get("label_smoothing", 0.0)
        return functional.cross_entropy(
            model(inputs).flatten(0, -2), labels.flatten(), ignore_index=-1, label_smoothing=smoothing
        )


def apply_gradients(model: nn.Module, optimizer: torch.optim.Optimizer, config: Config) -> None:
    if config["optimizer"].get("clip_norm"):
        nn.utils.clip_grad_norm_(model.parameters(), config["optimizer"]["clip_norm"], foreach=True)
    optimizer.step()
    optimizer.zero_grad(set_to_none=True)


def train_step(
    model: nn.Module,
    optimizer: torch.optim.Optimizer,
    config: Config,
    batch: tuple[Tensor, Tensor],
    bf16: bool = False,
    before_clipping: Callable[[], None] = lambda: None,
) -> float:
    loss = loss_of(model, config, batch, bf16)
    torch.autograd.backward(loss)
    before_clipping()
    apply_gradients(model, optimizer, config)
    return float(loss.detach())
