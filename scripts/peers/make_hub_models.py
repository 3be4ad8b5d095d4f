"""Writes tests/data/hub: model folders as transformers and timm themselves save them.

`vit` is whole, and expected.json has its logits for images in tests/data/images. A ResNet's weights are too large to
keep, so tensors.json has the shape of each saved tensor instead. `gpt2` and `llama` lack only their tokenizers, which
are in tests/data/tokenizers, and expected.json has their pooled states and continuations for some prompts.
"""

import json
import shutil
from pathlib import Path
from typing import Any

import timm
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file
from timm.models import save_for_hf
from tokenizers import Tokenizer

DATA = Path(__file__).resolve().parents[2] / "tests" / "data"
LABELS = ["cat", "dog", "red panda"]
IMAGES = ["rgb.png", "420.jpg"]
PROMPTS = ["The quick brown fox doesn't jump; it's been told that they'll", "a", "今天天气 12"]


def write_lines(path: Path, entries: dict[str, list[Any]]) -> None:
    lines = (f"{json.dumps(key)}:{json.dumps(value, separators=(',', ':'))}" for key, value in entries.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def replace_weights_by_shapes(folder: Path) -> None:
    weights = folder / "model.safetensors"
    write_lines(folder / "tensors.json", {name: list(t.shape) for name, t in sorted(load_file(weights).items())})
    weights.unlink()


def write_vit(folder: Path) -> None:
    config = transformers.ViTConfig(
        hidden_size=16,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=24,
        image_size=16,
        patch_size=4,
        id2label=dict(enumerate(LABELS)),
    )
    model = transformers.ViTForImageClassification(config).eval().requires_grad_(False)
    # New biases are all 0 and new gains all 1, which would hide a tensor loaded into the wrong place, so add noise.
    for parameter in model.parameters():
        parameter.add_(0.2 * torch.randn_like(parameter))
    processor = transformers.ViTImageProcessorPil(
        size={"height": 16, "width": 16}, image_mean=[0.4, 0.5, 0.6], image_std=[0.2, 0.25, 0.3]
    )
    model.save_pretrained(folder)
    processor.save_pretrained(folder)

    images = [Image.open(DATA / "images" / name).convert("RGB") for name in IMAGES]
    logits = model(**processor(images, return_tensors="pt")).logits
    write_lines(folder / "expected.json", dict(zip(IMAGES, logits.tolist(), strict=True)))


def write_transformers_resnet(folder: Path, layer_type: str, depths: list[int], first_width: int) -> None:
    config = transformers.ResNetConfig(
        layer_type=layer_type,
        depths=depths,
        hidden_sizes=[first_width << stage for stage in range(4)],
        id2label=dict(enumerate(LABELS)),
    )
    transformers.ResNetForImageClassification(config).save_pretrained(folder)
    # The settings of microsoft/resnet-50.
    transformers.ConvNextImageProcessorPil(
        size={"shortest_edge": 224},
        crop_pct=0.875,
        resample=Image.Resampling.BICUBIC,
        image_mean=[0.485, 0.456, 0.406],
        image_std=[0.229, 0.224, 0.225],
    ).save_pretrained(folder)
    replace_weights_by_shapes(folder)


def write_timm_resnet(folder: Path) -> None:
    model = timm.create_model("resnet18.a1_in1k", num_classes=len(LABELS))
    save_for_hf(model, folder, model_config={"label_names": LABELS}, safe_serialization=True)
    replace_weights_by_shapes(folder)


def write_language_model(
    folder: Path, config: transformers.PreTrainedConfig, tokenizer_file: str, **saving: str
) -> None:
    model = transformers.AutoModelForCausalLM.from_config(config).requires_grad_(False)
    for parameter in model.parameters():
        parameter.add_(0.2 * torch.randn_like(parameter))
    model.save_pretrained(folder, **saving)
    (folder / "generation_config.json").unlink()

    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).requires_grad_(False)
    tokenizer = Tokenizer.from_file(str(DATA / "tokenizers" / tokenizer_file))
    expected: dict[str, list[Any]] = {"prompts": PROMPTS, "mean": [], "last": [], "greedy": [], "beams": []}
    for prompt in PROMPTS:
        ids = torch.tensor([tokenizer.encode(prompt).ids])
        states = model.base_model(ids).last_hidden_state[0]
        expected["mean"] += states.mean(0).tolist()
        expected["last"] += states[-1].tolist()
        for key, beams in (("greedy", 1), ("beams", 3)):
            expected[key].append(model.generate(ids, max_new_tokens=12, num_beams=beams)[0, ids.shape[1] :].tolist())
    write_lines(folder / "expected.json", expected)


def write_language_models(hub: Path) -> None:
    gpt2 = transformers.GPT2Config(
        vocab_size=601, n_positions=64, n_embd=16, n_layer=2, n_head=2, bos_token_id=600, eos_token_id=600
    )
    write_language_model(hub / "gpt2", gpt2, "gpt2.json")
    stretching = {
        "factor": 8.0,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        "original_max_position_embeddings": 32,
    }
    llama = transformers.LlamaConfig(
        vocab_size=603,
        hidden_size=32,
        intermediate_size=24,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        max_position_embeddings=128,
        rope_parameters={"rope_type": "llama3", "rope_theta": 500.0, **stretching},
        bos_token_id=601,
        eos_token_id=602,
        dtype=torch.bfloat16,
    )
    write_language_model(hub / "llama", llama, "llama3.json", max_shard_size="60KB")


def main() -> None:
    torch.manual_seed(0)
    hub = DATA / "hub"
    shutil.rmtree(hub, ignore_errors=True)
    write_vit(hub / "vit")
    write_transformers_resnet(hub / "resnet18_transformers", "basic", [2, 2, 2, 2], 64)
    write_transformers_resnet(hub / "resnet50_transformers", "bottleneck", [3, 4, 6, 3], 256)
    write_timm_resnet(hub / "resnet18_timm")
    write_language_models(hub)


if __name__ == "__main__":
    main()
