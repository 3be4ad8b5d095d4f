"""The training steps that Lockstep and PyTorch are both timed on."""

from dataclasses import dataclass
from pathlib import Path

from .host import ROOT
from .stage import set_flags

TIMED_STEPS = 20


@dataclass(frozen=True)
class Workload:
    name: str
    config: str
    batch_size: int
    tiny_settings: tuple[str, ...]
    has_attention: bool = False

    def arguments(self, device: str) -> list[str | Path]:
        """In the form that `lockstep bench` and the peer both take."""
        on_card = device == "cuda"
        settings = [f"train.batch_size={self.batch_size}"] if on_card else ["train.batch_size=4", *self.tiny_settings]
        flags = ["--precision", "bf16" if on_card else "f32", "--steps", str(TIMED_STEPS), *set_flags(settings)]
        return [ROOT / "configs" / self.config, *flags]


WORKLOADS = (
    Workload("ResNet-50", "resnet50_fake.json", 256, ("model.depth=8", "data.image_size=16")),
    Workload("GPT-2", "gpt2_fake.json", 64, ("model.layers=1", "model.context=16", "data.vocabulary=100"), True),
)
