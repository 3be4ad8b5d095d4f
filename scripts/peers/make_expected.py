"""Writes what PyTorch computes, in fp64, for each config in tests/data/pytorch, for tests/train/pytorch_test.cpp.

Both sides make the weights and the batch from `numbers`, so only results are stored: the loss of each step on
that batch, the first step's gradients, and how far the steps moved each tensor. Of a tensor with more elements
than its case keeps, evenly spaced ones are stored. The last element stored is always the whole tensor's norm.
A frozen parameter has no gradient. With train.average, the averages' moves are stored too. Muon follows its formula,
and the losses under torch.optim.Muon, which rounds to bf16, are stored beside.
Arguments name the cases to make; by default all.
"""

import math
import sys
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from timm.utils import ModelEmaV3
from torch import Tensor, nn
from torch.nn import functional

from graph_transformer import GraphTransformer
from llama import Llama
from models import Config, freeze, make_model, make_optimizer, read_config, train_step
from modern_gpt import ModernGpt
from optimizers import Grouped
from prompted_vit import PromptedVit
from reformer import Reformer, our_name
from seq2seq import Seq2Seq
from vit import Vit

FOLDER = Path(__file__).resolve().parents[2] / "tests" / "data" / "pytorch"
ELEMENTS_KEPT = {
    "resnet8": 1 << 20,
    "resnet8_frozen": 32,
    "resnet50": 32,
    "gpt_adamw": 1 << 20,
    "gpt_adam": 32,
    "vit": 360,
    "prompted_vit": 256,
    "llama": 1 << 20,
    "llama_tied": 32,
    "qwen2": 256,
    "qwen3": 256,
    "graph_transformer": 256,
    "seq2seq": 1 << 20,
    "seq2seq_reversible": 32,
    "reformer": 1 << 20,
    "reformer_rounds": 32,
    "modern_gpt": 256,
    "gpt_lamb": 64,
    "vit_groups": 64,
    "resnet8_average": 32,
    "llama_muon": 256,
    "resnet8_muon": 32,
}


def numbers(name: str, count: int) -> Tensor:
    """Returns pseudo-random numbers seeded by `name`, in [0, 1) and exact in f32."""
    key = 0
    for letter in name.encode():
        key = (key * 31 + letter) % 2**32
    bits = np.arange(count, dtype=np.uint32) + np.uint32(key)
    for _ in range(3):
        bits = (bits ^ (bits >> np.uint32(16))) * np.uint32(0x45D9F3B)
    return torch.from_numpy((bits >> np.uint32(8)) / 2**24)


def initial_value(name: str, shape: torch.Size) -> Tensor:
    """Returns a parameter's initial value. No parameter starts at zero, so that every gradient flows."""
    centred = 2 * numbers(name, shape.numel()).reshape(shape) - 1
    if len(shape) > 1:
        return centred / math.sqrt(shape.numel() // shape[0])
    if name.endswith(("gain", "variance")):
        return centred / 4 + 0.5
    return centred / 8


def lockstep_name(name: str) -> str:
    if name in ("tokens.weight", "positions.weight"):
        return "embedding." + name.removesuffix(".weight")
    return our_name(name).replace("norm.weight", "norm.gain").replace("running_var", "running_variance")


def lockstep_layout(tensor: Tensor) -> Tensor:
    if tensor.dim() == 3 and 1 in tensor.shape[:2]:  # An axial position embedding.
        return tensor.flatten(0, 1)
    return tensor.permute(0, 2, 3, 1) if tensor.dim() == 4 else tensor


def state_of(model: nn.Module) -> dict[str, Tensor]:
    """Returns views of the model's tensors, with Lockstep's names and layout."""
    items = model.state_dict().items()
    return {lockstep_name(name): lockstep_layout(tensor) for name, tensor in items if tensor.is_floating_point()}


def make_graphs(rows: int, nodes: int, levels: int) -> Tensor:
    """Random features and hints on random graphs. A node's parent is always a neighbour, or itself."""
    table = numbers("inputs", rows * nodes * (levels + 2) * (2 + nodes)).reshape(rows, nodes, levels + 2, 2 + nodes)
    upper = (table[:, :, 0, 2:] < 0.5).triu()
    edges = upper | upper.mT | torch.eye(nodes, dtype=torch.bool)
    table[:, :, 0, 2:] = 1
    table[..., 2:] *= edges[:, :, None]
    return table.flatten(2)


def make_batch(config: Config) -> tuple[Tensor, Tensor]:
    def integers(name: str, shape: tuple[int, ...], limit: int) -> Tensor:
        return (numbers(name, math.prod(shape)) * limit).long().reshape(shape)

    rows, data = config["train"]["batch_size"], config["data"]
    if data["type"] == "bfs":
        return make_graphs(rows, data["max_nodes"], data["levels"]), torch.zeros(0)
    if "vocabulary" in data:
        shape = (rows, config["model"]["context"])
        inputs, labels = integers("inputs", shape, data["vocabulary"]), integers("labels", shape, data["vocabulary"])
        if (kind := config["model"]["type"]) not in ("reformer", "seq2seq"):
            return inputs, labels
        # Each row but the first has padding.
        for tokens, name in (
            (inputs, "input lengths"),
            (labels, "label lengths" if kind == "seq2seq" else "input lengths"),
        ):
            tokens[1:][torch.arange(shape[1]) > integers(name, (rows, 1), shape[1])[1:]] = -1
        return torch.stack([inputs, functional.pad(labels[:, :-1], (1, 0))]) if kind == "seq2seq" else inputs, labels
    images = integers("inputs", (rows, data["image_size"], data["image_size"], 3), 256)
    return images.to(torch.uint8), integers("labels", (rows,), data["classes"])


def peer_of(config: Config) -> nn.Module:
    settings, data = config["model"], config["data"]
    if settings["type"] == "graph_transformer":
        return GraphTransformer(config)
    rotary = {"llama": Llama, "qwen2": Llama, "qwen3": Llama, "modern_gpt": ModernGpt}
    if peer := {**rotary, "reformer": Reformer, "seq2seq": Seq2Seq}.get(settings["type"]):
        return peer(settings, data["vocabulary"])
    if "prompts" in settings:
        return PromptedVit(config)
    return Vit(settings, data) if settings["type"] == "vit" else make_model(config)


def starting_model(config: Config) -> nn.Module:
    model = peer_of(config).double()
    freeze(model, config["model"].get("freeze", []))
    for name, tensor in state_of(model).items():
        tensor.copy_(initial_value(name, tensor.shape).float())
    return model


def losses_under_torch_muon(config: Config) -> Tensor:
    model = starting_model(config)
    optimizer = Grouped(model, config, torch.optim.Muon)
    steps = range(config["train"]["steps"])
    return torch.tensor([train_step(model, optimizer, config, make_batch(config)) for _ in steps])


def expected_values(config: Config, elements_kept: int) -> dict[str, Tensor]:
    model = starting_model(config)
    start = {name: tensor.clone() for name, tensor in state_of(model).items()}
    settings = config["optimizer"]
    is_plain = settings["type"] not in ("lamb", "muon") and not {"groups", "layer_decay"} & settings.keys()
    average = ModelEmaV3(model, config["train"]["average"]) if "average" in config["train"] else None
    optimizer = make_optimizer(model, settings) if is_plain else Grouped(model, config)
    results: dict[str, Tensor] = {}

    def keep(name: str, tensor: Tensor) -> None:
        kept = tensor.flatten()[:: math.ceil(tensor.numel() / elements_kept)]
        results.setdefault(name, torch.cat([kept, tensor.norm()[None]]).float())

    def keep_first_gradients() -> None:
        if config["optimizer"]["learning_rate"] == 0:
            return
        for name, parameter in model.named_parameters():
            if not parameter.requires_grad:
                continue
            assert parameter.grad is not None
            keep("gradient/" + lockstep_name(name), lockstep_layout(parameter.grad))

    losses = []
    for step in range(1, config["train"]["steps"] + 1):
        losses.append(train_step(model, optimizer, config, make_batch(config), before_clipping=keep_first_gradients))
        if average:
            average.update(model, step)
    for name, tensor in state_of(model).items():
        keep("change/" + name, tensor - start[name])
    for name, tensor in state_of(average.module).items() if average else ():
        keep("average/" + name, tensor - start[name])
    if settings["type"] == "muon":
        results["torch_muon_losses"] = losses_under_torch_muon(config)
    return {**results, "losses": torch.tensor(losses), "elements_kept": torch.tensor([elements_kept])}


def main() -> None:
    for case in sys.argv[1:] or ELEMENTS_KEPT:
        config = read_config(FOLDER / f"{case}.json")
        save_file(expected_values(config, ELEMENTS_KEPT[case]), FOLDER / f"{case}.safetensors")


if __name__ == "__main__":
    main()
