"""Lockstep's encoder-decoder in PyTorch, with its names and its initial sizes. Hashed attention is transformers'."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import ReformerConfig
from transformers.models.reformer.modeling_reformer import LSHSelfAttention

from models import Config, named
from reformer import hashing_config, lockstep_rotations


def linear(inputs: int, outputs: int, deviation: float, bias: bool = False) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias)
    nn.init.normal_(layer.weight, std=deviation)
    if bias:
        nn.init.zeros_(layer.bias)
    return layer


class Attention(nn.Module):
    def __init__(self, model: Config, kind: str, causal: bool, output_deviation: float) -> None:
        super().__init__()
        width = model["width"]
        self.model, self.kind, self.causal = model, kind, causal
        self.norm = nn.LayerNorm(width)
        if kind == "hashed":
            self.self_attention = LSHSelfAttention(ReformerConfig.from_dict(hashing_config(model, causal)))
        else:
            self.query, self.key, self.value = (linear(width, width, 1 / math.sqrt(2 * width)) for _ in range(3))
        self.output = linear(width, width, output_deviation)

    def visible(self, real: Tensor) -> Tensor:
        places = torch.arange(real.shape[1])
        mask = real[:, None, None, :]
        if self.causal:
            mask = mask & (places[None, :] <= places[:, None])
        if self.kind == "local":
            chunks = places // self.model["local_chunk"]
            mask = mask & ((chunks[None, :] - chunks[:, None]).abs() <= 1)
        return mask

    def forward(self, x: Tensor, real: Tensor, memory: Tensor | None = None) -> Tensor:
        """`real` says which of the keys are no padding."""
        x = self.norm(x)
        if self.kind == "hashed":
            mixed = self.self_attention(x, attention_mask=real).hidden_states
        else:
            seen = x if memory is None else memory
            parts = (self.query(x), self.key(seen), self.value(seen))
            q, k, v = (part.unflatten(2, (self.model["heads"], -1)).transpose(1, 2) for part in parts)
            mixed = functional.scaled_dot_product_attention(q, k, v, self.visible(real)).transpose(1, 2).flatten(2)
        y: Tensor = self.output(mixed)
        return y


class Stack(nn.Module):
    def __init__(self, model: Config, decodes: bool) -> None:
        super().__init__()
        width, pattern = model["width"], model.get("attention", ["full"])
        deviation = 0.02 / math.sqrt((3 if decodes else 2) * model["layers"])
        self.dropout, self.reversible = model.get("dropout", 0.1), model.get("reversible", False)
        self.embedding = nn.ParameterDict({"positions": 0.02 * torch.randn(model["context"], width)})
        self.blocks = []
        for layer in range(model["layers"]):
            block = nn.ModuleDict({"attention": Attention(model, pattern[layer % len(pattern)], decodes, deviation)})
            if decodes:
                block["cross_attention"] = Attention(model, "full", False, deviation)
            block["feed_forward"] = named(
                norm=nn.LayerNorm(width),
                expand=linear(width, model["feed_forward"], 0.02, bias=True),
                activation=nn.GELU(approximate="tanh"),
                output=linear(model["feed_forward"], width, deviation, bias=True),
            )
            self.add_module(f"block{layer}", block)
            self.blocks.append(block)
        self.final_norm = nn.LayerNorm(width)

    def forward(self, x: Tensor, real: Tensor, source: tuple[Tensor, ...] = ()) -> Tensor:
        written = read = functional.dropout(x + self.embedding["positions"][: x.shape[1]], self.dropout, self.training)
        others = {"attention": (real,), "cross_attention": source, "feed_forward": ()}
        for block in self.blocks:
            for name, branch in block.items():
                written = written + functional.dropout(branch(read, *others[name]), self.dropout, self.training)
                written, read = (read, written) if self.reversible else (written, written)
        y: Tensor = self.final_norm(written + read if self.reversible else read)
        return y


class Seq2Seq(nn.Module):
    """Each call is a step. Negative tokens are padding."""

    def __init__(self, model: Config, vocabulary: int) -> None:
        super().__init__()
        self.tokens = nn.Embedding(vocabulary, model["width"])
        nn.init.normal_(self.tokens.weight, std=0.02)
        self.encoder, self.decoder = Stack(model, decodes=False), Stack(model, decodes=True)
        self.hashed = [name for name, layer in self.named_modules() if getattr(layer, "kind", "") == "hashed"]
        self.position = 0

    def logits(self, source: Tensor, target: Tensor) -> Tensor:
        memory = self.encoder(self.tokens(source.clamp(min=0)), source >= 0)
        x = self.decoder(self.tokens(target.clamp(min=0)), target >= 0, (source >= 0, memory))
        return functional.linear(x, self.tokens.weight)

    def forward(self, source_and_target: Tensor) -> Tensor:
        with lockstep_rotations(self.hashed, self.position):
            logits = self.logits(source_and_target[0], source_and_target[1])
        self.position += source_and_target.shape[1]
        return logits
