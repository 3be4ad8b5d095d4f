"""The learned search of docs/research.md, trained on true hints, with PyTorch's own attention."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from models import Config, named


class GraphTransformer(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        width, hidden = config["model"]["width"], config["model"]["feed_forward"]
        self.heads = config["model"]["heads"]
        self.embedding = named(features=nn.Linear(2, width))
        self.embedding.reached = nn.Parameter(torch.zeros(2, width))
        projections = {name: nn.Linear(width, width) for name in ("query", "key", "value", "output")}
        self.block = named(
            attention=named(norm=nn.LayerNorm(width), **projections),
            feed_forward=named(
                norm=nn.LayerNorm(width),
                expand=nn.Linear(width, hidden),
                activation=nn.GELU("tanh"),
                output=nn.Linear(hidden, width),
            ),
        )
        self.final_norm = nn.LayerNorm(width)
        outputs = {"query": width // self.heads, "key": width // self.heads, "loyalty": 1, "reached": 2}
        self.head = named(**{name: nn.Linear(width, size) for name, size in outputs.items()})

    def layer(self, name: str, x: Tensor) -> Tensor:
        y: Tensor = self.get_submodule(name)(x)
        return y

    def step(self, features: Tensor, edges: Tensor, reached: Tensor, parents: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the logits of the next step's hints: reached, [N, T, 2], and parents, [N, T, T]."""
        x = self.layer("embedding.features", features) + self.get_parameter("embedding.reached")[reached]
        normal = self.layer("block.attention.norm", x)
        query, key, value = (
            self.layer(f"block.attention.{name}", normal).unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for name in ("query", "key", "value")
        )
        heard = functional.scaled_dot_product_attention(query, key, value, edges[:, None])
        y = x + self.layer("block.attention.output", heard.transpose(1, 2).flatten(2))
        y = self.final_norm(y + self.layer("block.feed_forward", y))
        pointers = self.layer("head.query", y) @ self.layer("head.key", x).mT
        pointers = pointers + self.layer("head.loyalty", y) * functional.one_hot(parents, edges.shape[1])
        return self.layer("head.reached", y), pointers.masked_fill(~edges, -torch.inf)

    def loss(self, table: Tensor, _labels: Tensor) -> Tensor:
        """`table` has the columns of SearchColumns."""
        features, edges = table[..., :2], table[..., 2 : 2 + table.shape[1]] > 0
        levels = torch.split(table, 2 + table.shape[1], -1)[1:]
        hints = [(level[..., :2].argmax(-1), level[..., 2:].argmax(-1)) for level in levels]
        losses = [
            functional.cross_entropy(logits.flatten(0, 1), labels.flatten())
            for before, after in pairwise(hints)
            for logits, labels in zip(self.step(features, edges, *before), after, strict=True)
        ]
        return torch.stack(losses).mean()
