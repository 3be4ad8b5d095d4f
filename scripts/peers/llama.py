"""transformers' Llama, computing with parameters that have Lockstep's names and layout."""

import torch
from torch import Tensor, nn
from transformers import LlamaConfig, LlamaForCausalLM

from models import Config, named

# Our tensors in a block, each of which is theirs one after another.
PARTS = {
    "attention.norm": ["input_layernorm"],
    "attention.qkv": ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"],
    "attention.output": ["self_attn.o_proj"],
    "feed_forward.norm": ["post_attention_layernorm"],
    "feed_forward.expand": ["mlp.gate_proj", "mlp.up_proj"],
    "feed_forward.output": ["mlp.down_proj"],
}


class Llama(nn.Module):
    def __init__(self, model: Config, vocabulary: int) -> None:
        super().__init__()
        config = LlamaConfig.from_dict(
            {
                "vocab_size": vocabulary,
                "hidden_size": model["width"],
                "intermediate_size": model["feed_forward"],
                "num_hidden_layers": model["layers"],
                "num_attention_heads": model["heads"],
                "num_key_value_heads": model["kv_heads"],
                "rms_norm_eps": 1e-5,
                "tie_word_embeddings": model["tie_embeddings"],
            }
        )
        self.peer = [LlamaForCausalLM(config)]  # In a list, so that its parameters are not ours.
        self.parts = {"tokens": ["model.embed_tokens"], "final_norm": ["model.norm"]}
        if not model["tie_embeddings"]:
            self.parts["head"] = ["lm_head"]
        for layer in range(model["layers"]):
            self.add_module(f"block{layer}", named(attention=named(), feed_forward=named()))
            for ours, theirs in PARTS.items():
                self.parts[f"block{layer}.{ours}"] = [f"model.layers.{layer}.{name}" for name in theirs]
        for ours, theirs in self.parts.items():
            holder = nn.ParameterDict({"weight": torch.cat([self.their_weight(name) for name in theirs])})
            self.set_submodule(ours, holder)

    def their_weight(self, layer: str) -> Tensor:
        weight: Tensor = self.peer[0].get_parameter(f"{layer}.weight")
        return weight

    def forward(self, tokens: Tensor) -> Tensor:
        weights = {}
        for ours, theirs in self.parts.items():
            pieces = torch.split(self.get_parameter(f"{ours}.weight"), [len(self.their_weight(n)) for n in theirs])
            weights.update({f"{name}.weight": piece for name, piece in zip(theirs, pieces, strict=True)})
        logits: Tensor = torch.func.functional_call(self.peer[0], weights, tokens).logits
        return logits
