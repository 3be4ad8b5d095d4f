"""The GPT of modded-nanogpt's record 8 with record 9's cap on the logits, with Lockstep's names."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from models import Config, named


class ModernGpt(nn.Module):
    def __init__(self, model: Config, vocabulary: int) -> None:
        super().__init__()
        self.settings = model
        width = model["width"]

        def linear(inputs: int, outputs: int) -> nn.Linear:
            return nn.Linear(inputs, outputs, bias=False)

        self.tokens = nn.Embedding(vocabulary, width)
        for layer in range(model["layers"]):
            attention = named(qkv=linear(width, 3 * width), output=linear(width, width))
            feed_forward = named(expand=linear(width, 4 * width), output=linear(4 * width, width))
            self.add_module(f"block{layer}", named(attention=attention, feed_forward=feed_forward))
        self.head = linear(width, vocabulary)

    def norm(self, x: Tensor) -> Tensor:
        return functional.rms_norm(x, x.shape[-1:], eps=self.settings["norm_epsilon"])

    @staticmethod
    def rotate(x: Tensor) -> Tensor:
        """Turns the pairs of x [N, heads, T, D] by their positions. A pair has one element in each half."""
        pairs = x.shape[-1] // 2
        angles = torch.outer(torch.arange(x.shape[-2]).to(x), 1e4 ** -(torch.arange(pairs).to(x) / pairs))
        first, second = x.chunk(2, -1)
        return torch.cat(
            [first * angles.cos() - second * angles.sin(), first * angles.sin() + second * angles.cos()], -1
        )

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.norm(self.tokens(tokens))
        for layer in range(self.settings["layers"]):
            part = self.get_submodule(f"block{layer}").get_submodule
            qkv = part("attention.qkv")(self.norm(x)).unflatten(-1, (3, self.settings["heads"], -1))
            queries, keys, values = qkv.permute(2, 0, 3, 1, 4)
            queries, keys = self.rotate(self.norm(queries)), self.rotate(self.norm(keys))
            mixed = functional.scaled_dot_product_attention(queries, keys, values, is_causal=True)
            x = x + part("attention.output")(mixed.transpose(1, 2).flatten(2))
            x = x + part("feed_forward.output")(part("feed_forward.expand")(self.norm(x)).relu().square())
        cap = self.settings["logit_cap"]
        logits: Tensor = cap * torch.tanh(self.head(self.norm(x)) / cap)
        return logits
