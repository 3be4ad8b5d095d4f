"""Optimizers with groups and layer-wise decay, LAMB and Muon, from PyTorch's and timm's parts."""

import math
from collections.abc import Callable
from fnmatch import fnmatchcase

import torch
from timm.optim import Lamb, param_groups_layer_decay
from torch import Tensor, nn

from models import Config

MakeMuon = Callable[..., torch.optim.Optimizer]


class ExactMuon(torch.optim.Optimizer):
    """torch.optim.Muon's formula, without its rounding to bf16."""

    def __init__(self, parameters: list[Tensor], lr: float, weight_decay: float, momentum: float) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay, "momentum": momentum})

    def step(self) -> None:
        rate, decay, momentum = (self.defaults[key] for key in ("lr", "weight_decay", "momentum"))
        for weight in self.param_groups[0]["params"]:
            mean = self.state[weight].setdefault("mean", torch.zeros_like(weight))
            mean.copy_(momentum * mean + (1 - momentum) * weight.grad)
            x = (1 - momentum) * weight.grad + momentum * mean
            rows, columns = x.shape
            x = (x.T if rows > columns else x) / max(x.norm(), 1e-7)
            for _ in range(5):
                gram = x @ x.T
                x = 3.4445 * x + (-4.775 * gram + 2.0315 * gram @ gram) @ x
            weight.mul_(1 - rate * decay)
            weight.sub_(rate * math.sqrt(max(1, rows / columns)) * (x.T if rows > columns else x))


def matrices_of(name: str, tensor: Tensor, model: Config) -> list[Tensor]:
    """Returns views of the matrices that a weight holds. A convolution's is [out, all other axes]."""
    if tensor.dim() == 4:
        return [tensor.permute(0, 2, 3, 1).view(len(tensor), -1)]
    if ".qkv." in name:
        keys = model["width"] // model["heads"] * model.get("kv_heads", model["heads"])
        return list(tensor.split([model["width"], keys, keys]))
    return list(tensor.chunk(2)) if ".expand." in name and model["type"] == "llama" else [tensor]


def layer_factors(model: nn.Module, layer_decay: float) -> dict[Tensor, float]:
    """timm's factor for each parameter. What follows the last block has the full rate."""
    blocks = [(r"^stage(\d+)\.block(\d+)", None), (r"^block(\d+)", None)]
    matcher = {"stem": r"^(?:stem|embedding|tokens|positions)", "blocks": blocks}
    model.__dict__["group_matcher"] = lambda coarse: matcher
    groups = param_groups_layer_decay(model, layer_decay=layer_decay)
    return {parameter: group["lr_scale"] for group in groups for parameter in group["params"]}


class Grouped(torch.optim.Optimizer):
    """An optimizer for each parameter. A group's `match` is one glob, and a group of another type states every key."""

    def __init__(self, model: nn.Module, config: Config, muon: MakeMuon = ExactMuon) -> None:
        super().__init__(model.parameters(), {})
        self.model_settings = config["model"]
        self.optimizers: list[torch.optim.Optimizer] = []
        self.matrices: list[tuple[str, Tensor, list[Tensor]]] = []
        outer = config["optimizer"]
        factors = layer_factors(model, outer.get("layer_decay", 1))
        for name, parameter in model.named_parameters():
            matches = [group for group in outer.get("groups", []) if fnmatchcase(name, group["match"])]
            self.optimizers.append(
                self.make(name, parameter, outer | (matches[-1] if matches else {}), factors[parameter], muon)
            )

    def make(self, name: str, weight: Tensor, keys: Config, factor: float, muon: MakeMuon) -> torch.optim.Optimizer:
        rate = keys["learning_rate"] * factor
        decay = keys["weight_decay"] if weight.dim() > 1 else 0.0
        if keys["type"] == "sgd":
            return torch.optim.SGD([weight], rate, keys["momentum"], weight_decay=decay, nesterov=keys["nesterov"])
        betas = keys["betas"][0], keys["betas"][1]
        if keys["type"] == "lamb":
            return Lamb([weight], rate, betas=betas, eps=keys["epsilon"], weight_decay=decay, max_grad_norm=None)
        if keys["type"] == "muon" and weight.dim() > 1 and name.startswith(("block", "stage", "stem")):
            parts = matrices_of(name, weight.data, self.model_settings)
            self.matrices.append((name, weight, parts))
            return muon(parts, lr=rate, weight_decay=decay, momentum=keys["momentum"])
        if keys["type"] == "muon":
            rate = keys["adamw_learning_rate"] * factor
        return torch.optim.AdamW([weight], rate, betas, keys["epsilon"], decay)

    def step(self) -> None:
        for name, weight, parts in self.matrices:
            assert weight.grad is not None
            for part, gradient in zip(parts, matrices_of(name, weight.grad, self.model_settings), strict=True):
                part.grad = gradient
        for optimizer in self.optimizers:
            optimizer.step()
