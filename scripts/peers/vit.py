"""transformers' own ViT, run on tensors that are named and joined as Lockstep's are."""

import torch
from torch import Tensor, nn
from transformers import ViTConfig, ViTForImageClassification

from models import PIXEL_DEVIATION, PIXEL_MEAN, Config, TransformerBlock

# Maps Lockstep's names to transformers' names in memory, which differ from those in its files.
RENAMED = {
    "head": "classifier",
    "embedding.class_token": "vit.embeddings.cls_token",
    "embedding.positions": "vit.embeddings.position_embeddings",
    "embedding.patches": "vit.embeddings.patch_embeddings.projection",
    "final_norm": "vit.layernorm",
    "block": "vit.layers.",
    "attention.norm": "layernorm_before",
    "attention.output": "attention.o_proj",
    "feed_forward.norm": "layernorm_after",
    "feed_forward.expand": "mlp.fc1",
    "feed_forward.output": "mlp.fc2",
}


def their_parts(name: str, tensor: Tensor) -> dict[str, Tensor]:
    if name in ("embedding.class_token", "embedding.positions"):
        tensor = tensor[None]
    for ours, theirs in RENAMED.items():
        name = name.replace(ours, theirs)
    if "qkv" not in name:
        return {name: tensor}
    return {name.replace("qkv", f"{letter}_proj"): part for letter, part in zip("qkv", tensor.chunk(3), strict=True)}


class Vit(nn.Module):
    """Holds parameters under Lockstep's names. transformers' ViT does the computation."""

    def __init__(self, model: Config, data: Config) -> None:
        super().__init__()
        width, patch = model["width"], model["patch"]
        self.embedding = nn.Module()
        self.embedding.patches = nn.Conv2d(3, width, patch)
        self.embedding.class_token = nn.Parameter(torch.zeros(1, width))
        self.embedding.positions = nn.Parameter(torch.zeros(1 + (data["image_size"] // patch) ** 2, width))
        for index in range(model["layers"]):
            self.add_module(f"block{index}", TransformerBlock(width, model["heads"]))
        self.final_norm = nn.LayerNorm(width)
        self.head = nn.Linear(width, data["classes"])
        self.config = ViTConfig(
            hidden_size=width,
            num_hidden_layers=model["layers"],
            num_attention_heads=model["heads"],
            intermediate_size=4 * width,
            image_size=data["image_size"],
            patch_size=patch,
            layer_norm_eps=model["norm_epsilon"],
            num_labels=data["classes"],
            attn_implementation="sdpa",  # Eager attention computes its softmax in f32.
        )

    def pixels(self, images: Tensor) -> Tensor:
        """Converts uint8 [N, H, W, C] images to normalised [N, C, H, W]."""
        return (images.permute(0, 3, 1, 2).to(self.head.weight.dtype) / 255 - PIXEL_MEAN) / PIXEL_DEVIATION

    def their_tensors(self) -> dict[str, Tensor]:
        return {key: part for name, whole in self.named_parameters() for key, part in their_parts(name, whole).items()}

    def forward(self, images: Tensor) -> Tensor:
        oracle = ViTForImageClassification(self.config)
        outputs = torch.func.functional_call(oracle, self.their_tensors(), self.pixels(images), strict=True)
        logits: Tensor = outputs.logits
        return logits
