"""transformers' Reformer, built from a Lockstep config, and the mapping of its tensor names to Lockstep's."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from unittest import mock

import torch
from torch import Tensor, nn
from transformers import ReformerConfig, ReformerModelWithLMHead

from models import Config
from philox import normal_numbers

RENAMINGS = {
    r"^peer\.reformer\.embeddings\.word_embeddings\.weight": "embedding.tokens",
    r"^peer\.reformer\.embeddings\.position_embeddings\.weights\.0": "embedding.positions.rows",
    r"^peer\.reformer\.embeddings\.position_embeddings\.weights\.1": "embedding.positions.columns",
    r"^peer\.reformer\.encoder\.layer_norm": "final_norm",
    r"^peer\.reformer\.encoder\.layers\.": "block",
    r"^peer\.lm_head\.decoder": "head",
    r"\.layer_norm": ".norm",
    r"\.self_attention": "",
    r"\.query_key": ".query",
    r"\.dense\.dense": ".expand",
    r"\.output\.dense": ".output",
}


def our_name(name: str) -> str:
    for pattern, replacement in RENAMINGS.items():
        name = re.sub(pattern, replacement, name)
    return name


def hashing_config(model: Config, causal: bool) -> Config:
    return {
        "hidden_size": model["width"],
        "num_attention_heads": model["heads"],
        "attention_head_size": model.get("head_width", model["width"] // model["heads"]),
        "lsh_attn_chunk_length": model["hashed_chunk"],
        "num_buckets": model["buckets"],
        "num_hashes": model["rounds"],
        "lsh_attention_probs_dropout_prob": 0.0,
        "max_position_embeddings": model["context"],
        "is_decoder": causal,
    }


@contextmanager
def lockstep_rotations(layers: list[str], position: int) -> Iterator[None]:
    """Replaces transformers' random LSH rotations with Lockstep's. `layers` names the LSH attention layers in order."""
    waiting = list(layers)

    def rotations(shape: tuple[int, int, int, int], device: torch.device, dtype: torch.dtype) -> Tensor:
        heads, depth, rounds, half = shape
        numbers = normal_numbers(0, f"{waiting.pop(0)}.rotations", position, math.prod(shape))
        return torch.tensor(numbers, device=device, dtype=dtype).reshape(heads, rounds, depth, half).transpose(1, 2)

    with mock.patch("torch.randn", rotations):
        yield
    assert not waiting


def transformers_reformer(model: Config, vocabulary: int) -> ReformerModelWithLMHead:
    pattern = [kind.replace("hashed", "lsh") for kind in model["attention"]]
    row_width = model.get("axial_row_width", model["width"] // 2)
    settings = {
        **hashing_config(model, causal=True),
        "vocab_size": vocabulary,
        "attn_layers": [pattern[layer % len(pattern)] for layer in range(model["layers"])],
        "local_attn_chunk_length": model["local_chunk"],
        "feed_forward_size": model["feed_forward"],
        "chunk_size_feed_forward": model["feed_forward_chunk"],
        "axial_pos_shape": model["axial_shape"],
        "axial_pos_embds_dim": [row_width, model["width"] - row_width],
        "hidden_act": "gelu_pytorch_tanh",
        "layer_norm_eps": 1e-5,
        "hidden_dropout_prob": 0.0,
        "local_attention_probs_dropout_prob": 0.0,
    }
    peer = ReformerModelWithLMHead(ReformerConfig.from_dict(settings))
    del peer.lm_head.bias  # transformers never uses this second bias.
    return peer


class Reformer(nn.Module):
    """Each forward call is one training step, and advances the random position. Negative tokens are padding."""

    def __init__(self, model: Config, vocabulary: int, own_rotations: bool = False) -> None:
        super().__init__()
        self.peer = transformers_reformer(model, vocabulary)
        kinds = enumerate(self.peer.config.attn_layers)
        self.hashed = [f"block{layer}.attention" for layer, kind in kinds if kind == "lsh"]
        self.position = 0
        self.own_rotations = own_rotations

    def forward(self, tokens: Tensor) -> Tensor:
        mask = tokens >= 0 if tokens.min() < 0 else None
        with nullcontext() if self.own_rotations else lockstep_rotations(self.hashed, self.position):
            logits: Tensor = self.peer(tokens.clamp(min=0), attention_mask=mask, use_cache=False).logits
        self.position += len(tokens)
        return logits
