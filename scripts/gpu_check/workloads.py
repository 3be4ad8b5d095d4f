"""The training steps that Lockstep and PyTorch are both timed on."""

from dataclasses import dataclass
from pathlib import Path

from .host import ROOT, Host
from .stage import Skipped, set_flags

TIMED_STEPS = 20


@dataclass(frozen=True)
class Workload:
    name: str
    config: str
    batch_size: int
    tiny_settings: tuple[str, ...]
    has_attention: bool = False
    cards: int = 1

    def ranks_on(self, host: Host) -> int:
        ranks = min(self.cards, 2) if host.short else self.cards
        if host.device == "cuda" and len(host.cards) < ranks:
            raise Skipped(f"it needs {ranks} cards")
        return ranks

    def arguments(self, host: Host) -> list[str | Path]:
        """The arguments, in the form that `lockstep bench` and the PyTorch peer both take."""
        settings = (
            ["train.batch_size=4", *self.tiny_settings] if host.short else [f"train.batch_size={self.batch_size}"]
        )
        # On a card, both programs compute in 16 bits by default.
        flags = [] if host.device == "cuda" else ["--precision", "f32"]
        flags += ["--steps", str(2 if host.short else TIMED_STEPS), *set_flags(settings)]
        return [ROOT / "configs" / self.config, *flags]


TINY_GPT = ("model.layers=1", "model.heads=2", "model.width=32", "model.context=16", "data.vocabulary=100")
WORKLOADS = (
    Workload("ResNet-50", "resnet50_fake.json", 256, ("model.depth=8", "data.image_size=16")),
    Workload("GPT-2", "gpt2_fake.json", 64, TINY_GPT, True),
)
TINY_LLAMA = (*TINY_GPT, "model.kv_heads=1", "model.feed_forward=32")
LARGE_WORKLOADS = (
    Workload("Qwen2.5 1.5B", "qwen2_1b5.json", 16, TINY_LLAMA, True),
    Workload("Llama 3 8B", "llama3_8b.json", 8, TINY_LLAMA, True, cards=8),
)
