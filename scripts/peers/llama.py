"""transformers' Llama and its relatives, computing with parameters that have Lockstep's names and layout."""

import torch
from torch import Tensor, nn
from transformers import AutoConfig, AutoModelForCausalLM

from models import Config, named

# Maps each Lockstep layer of a block to the transformers layers that it concatenates. A family need not have all.
PARTS = {
    "attention.norm": ["input_layernorm"],
    "attention.qkv": ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"],
    "attention.query_norm": ["self_attn.q_norm"],
    "attention.key_norm": ["self_attn.k_norm"],
    "attention.output": ["self_attn.o_proj"],
    "feed_forward.norm": ["post_attention_layernorm"],
    "feed_forward.expand": ["mlp.gate_proj", "mlp.up_proj"],
    "feed_forward.output": ["mlp.down_proj"],
}


def transformers_model(model: Config, vocabulary: int) -> nn.Module:
    config = AutoConfig.for_model(
        model["type"],
        vocab_size=vocabulary,
        hidden_size=model["width"],
        intermediate_size=model["feed_forward"],
        num_hidden_layers=model["layers"],
        num_attention_heads=model["heads"],
        num_key_value_heads=model["kv_heads"],
        head_dim=model.get("head_width", model["width"] // model["heads"]),
        rms_norm_eps=model.get("norm_epsilon", 1e-5),
        rope_parameters={"rope_type": "default", "rope_theta": model.get("rope_base", 1e4)},
        tie_word_embeddings=model["tie_embeddings"],
    )
    made: nn.Module = AutoModelForCausalLM.from_config(config)
    return made


class LlamaForSpeed(nn.Module):
    """transformers' model with its own parameters, as its users train it."""

    def __init__(self, model: Config, vocabulary: int) -> None:
        super().__init__()
        self.peer = transformers_model(model, vocabulary)

    def forward(self, tokens: Tensor) -> Tensor:
        logits: Tensor = self.peer(tokens, use_cache=False).logits
        return logits


class Llama(nn.Module):
    def __init__(self, model: Config, vocabulary: int) -> None:
        super().__init__()
        self.peer = [transformers_model(model, vocabulary)]  # The list keeps its parameters from being registered.
        self.theirs = dict(self.peer[0].named_parameters())
        layers = {"tokens": ["model.embed_tokens"], "final_norm": ["model.norm"], "head": ["lm_head"]}
        for layer in range(model["layers"]):
            self.add_module(f"block{layer}", named(attention=named(), feed_forward=named()))
            for ours, theirs in PARTS.items():
                layers[f"block{layer}.{ours}"] = [f"model.layers.{layer}.{name}" for name in theirs]
        self.parts: dict[str, list[str]] = {}
        for ours, theirs in layers.items():
            holder = nn.ParameterDict()
            for kind in ("weight", "bias"):
                if (names := [f"{name}.{kind}" for name in theirs])[0] in self.theirs:
                    holder[kind] = torch.cat([self.theirs[name] for name in names])
                    self.parts[f"{ours}.{kind}"] = names
            self.set_submodule(ours, holder)

    def forward(self, tokens: Tensor) -> Tensor:
        weights: dict[str, Tensor] = {}
        for ours, theirs in self.parts.items():
            pieces = torch.split(self.get_parameter(ours), [len(self.theirs[name]) for name in theirs])
            weights.update(zip(theirs, pieces, strict=True))
        logits: Tensor = torch.func.functional_call(self.peer[0], weights, tokens).logits
        return logits
