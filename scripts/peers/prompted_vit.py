"""Learning to Prompt around transformers' ViT, from the paper's definition."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import ViTForImageClassification

from models import Config
from vit import Vit


class PromptedOracle(ViTForImageClassification):
    def encode(self, tokens: Tensor) -> Tensor:
        for layer in self.vit.layers:
            tokens = layer(tokens)
        outputs: Tensor = self.vit.layernorm(tokens)
        return outputs

    def forward(self, pixels: Tensor, keys: Tensor, pool: Tensor, chosen: int) -> tuple[Tensor, Tensor]:
        """The logits, and each sample's summed cosine with the keys that it chose."""
        tokens = self.vit.embeddings(pixels)
        query = self.encode(tokens)[:, 0].detach()
        cosines, indices = functional.cosine_similarity(query[:, None], keys[None], dim=-1).topk(chosen)
        prompts = pool[indices].flatten(1, 2)
        outputs = self.encode(torch.cat([prompts, tokens], 1))
        return self.classifier(outputs[:, : prompts.shape[1]].mean(1)), cosines.sum(1)


class PromptedVit(Vit):
    def __init__(self, config: Config) -> None:
        super().__init__(config["model"], config["data"])
        self.options, self.tasks = config["model"]["prompts"], config["continual"]["tasks"]
        pool, width = self.options["pool"], config["model"]["width"]
        self.requires_grad_(False).head.requires_grad_(True)
        self.prompts = nn.Module()
        self.prompts.tokens = nn.Parameter(torch.zeros(pool, self.options["length"], width))
        self.prompts.register_parameter("keys", nn.Parameter(torch.zeros(pool, width)))

    def loss(self, images: Tensor, labels: Tensor) -> Tensor:
        tensors = self.their_tensors()
        inputs = (
            self.pixels(images),
            tensors.pop("prompts.keys"),
            tensors.pop("prompts.tokens"),
            self.options["chosen"],
        )
        logits, cosines = torch.func.functional_call(PromptedOracle(self.config), tensors, inputs, strict=True)
        task_of = torch.arange(logits.shape[1]) * self.tasks // logits.shape[1]
        logits = logits.masked_fill(task_of[None] != task_of[labels][:, None], -torch.inf)
        loss: Tensor = functional.cross_entropy(logits, labels) - self.options["pull"] * cosines.mean()
        return loss
