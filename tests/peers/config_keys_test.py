"""Whatever a config.json says, Lockstep computes what transformers computes, or refuses the folder."""

import json
import subprocess

import pytest
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file, save_file

from support import LOGIT_TOLERANCE, PROGRAM, transformers_pixels, write_json

LINE = b"the quick brown fox jumps over the lazy dog"
SIZES = {"vocab_size": 256, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
SIZES |= {"max_position_embeddings": 64, "initializer_range": 0.2}
GROUPED = {"intermediate_size": 48, "num_key_value_heads": 1}
CONFIGS = {
    "gpt2": transformers.GPT2Config(**SIZES, bos_token_id=0, eos_token_id=0),
    "llama": transformers.LlamaConfig(**SIZES, **GROUPED),
    "mistral": transformers.MistralConfig(**SIZES, **GROUPED),
    "mistral with a short window": transformers.MistralConfig(**SIZES, **GROUPED, sliding_window=5),
    "qwen2": transformers.Qwen2Config(**SIZES, **GROUPED),
    "qwen3": transformers.Qwen3Config(**SIZES, **GROUPED),
}
# Keys that transformers obeys, and does not write.
UNWRITTEN = {"is_causal": False, "partial_rotary_factor": 0.5, "rope_theta": 100, "sliding_window": 8}
UNWRITTEN |= {"num_attention_heads": 4, "rope_scaling": {"rope_type": "linear", "factor": 4.0}}
SQUARE = {"height": 32, "width": 32}
VIT = transformers.ViTConfig(
    hidden_size=32,
    num_hidden_layers=2,
    num_attention_heads=2,
    intermediate_size=48,
    image_size=32,
    patch_size=8,
    initializer_range=0.2,
)
RESNET = transformers.ResNetConfig(depths=[2] * 4, layer_type="basic", hidden_sizes=[64, 128, 256, 512])
IMAGE_MODELS = {
    "vit": (VIT, transformers.ViTImageProcessor(size=SQUARE)),
    "vit with deit's processor": (
        VIT,
        transformers.DeiTImageProcessor(size={"height": 40, "width": 40}, crop_size=SQUARE),
    ),
    "resnet": (RESNET, transformers.ConvNextImageProcessor(size={"shortest_edge": 32})),
    "resnet with bit's processor": (
        RESNET,
        transformers.BitImageProcessor(size={"shortest_edge": 40}, crop_size=SQUARE),
    ),
}
UNWRITTEN_OF_PROCESSORS = [
    {"do_center_crop": True, "crop_size": {"height": 24, "width": 24}},
    {"do_center_crop": True, "crop_size": {"height": 24, "width": 32}},
    {"do_center_crop": True, "crop_size": {"height": 45, "width": 45}},
    {"do_pad": True, "pad_size": {"height": 64, "width": 64}},
    {"size": {"height": 40, "width": 48}},
    {"size": {"shortest_edge": 32}},
    {"size": 32, "default_to_square": False},
    {"size": 40, "default_to_square": True},
    {"input_data_format": "channels_first"},
]


def other_value(value):
    if isinstance(value, bool):
        return not value
    if isinstance(value, int):
        return value // 2
    return 0.3 if isinstance(value, float) else "relu" if isinstance(value, str) else 4


def our_logits(folder):
    """None if it is refused."""
    (folder / "line.txt").write_bytes(LINE)
    output = folder.parent / "logits.safetensors"
    flags = ["--layer", "head", "--pool", "none", "--tokenizer", "bytes", "--device", "cpu", "--precision", "f32"]
    done = subprocess.run(
        [PROGRAM, "embed", folder, folder / "line.txt", "--output", output, *flags], capture_output=True
    )
    assert done.returncode in (0, 2), done.stderr
    return load_file(output)["head"].clone() if done.returncode == 0 else None


@torch.no_grad()
def their_logits(folder):
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    return model(torch.tensor([list(LINE)]), return_dict=True).logits[0]


@pytest.mark.parametrize("kind", CONFIGS)
def test_import_and_export_keep_the_logits(kind, tmp_path):
    folder = tmp_path / "model"
    model = transformers.AutoModelForCausalLM.from_config(CONFIGS[kind])
    for parameter in model.parameters():  # Biases start at 0 and gains at 1, which would hide a wrong name.
        parameter.data += torch.randn_like(parameter) / 10
    model.save_pretrained(folder)
    subprocess.run([PROGRAM, "export", folder, tmp_path / "out"], check=True)
    assert (our_logits(folder) - their_logits(folder)).abs().max() < LOGIT_TOLERANCE
    assert torch.equal(their_logits(tmp_path / "out"), their_logits(folder))


@pytest.mark.parametrize("kind", CONFIGS)
def test_each_key_in_turn(kind, tmp_path):
    folder = tmp_path / "model"
    transformers.AutoModelForCausalLM.from_config(CONFIGS[kind]).save_pretrained(folder)
    saved = json.loads((folder / "config.json").read_text())
    changes = [(key, other_value(value)) for key, value in CONFIGS[kind].to_dict().items()] + list(UNWRITTEN.items())
    compared, wrong = 0, []
    for key, value in changes:
        write_json(folder / "config.json", {**saved, key: value})
        if (ours := our_logits(folder)) is None:
            continue
        try:
            theirs = their_logits(folder)
        except Exception:  # transformers takes no such folder, so there is nothing to agree with.
            continue
        compared += 1
        if (ours - theirs).abs().max() > LOGIT_TOLERANCE:
            wrong.append(key)
    assert not wrong
    assert compared >= 10


def our_image_logits(folder, image):
    """None if it is refused."""
    output = folder.parent / "logits.safetensors"
    flags = ["--layer", "head", "--output", output, "--device", "cpu", "--precision", "f32", "--threads", "1"]
    done = subprocess.run([PROGRAM, "embed", folder, image, *flags], capture_output=True)
    assert done.returncode in (0, 2), done.stderr
    return load_file(output)["head"].clone() if done.returncode == 0 else None


@torch.no_grad()
def their_image_logits(folder, image):
    model = transformers.AutoModelForImageClassification.from_pretrained(folder, dtype=torch.float32)
    return model(transformers_pixels(folder, [image], backend="pil"), return_dict=True).logits


@pytest.mark.parametrize("kind", IMAGE_MODELS)
def test_each_key_of_an_image_model_and_of_its_processor_in_turn(kind, tmp_path):
    config, processor = IMAGE_MODELS[kind]
    folder, image = tmp_path / "model", tmp_path / "noise.png"
    Image.fromarray(torch.randint(256, (45, 70, 3), dtype=torch.uint8).numpy()).save(image)
    transformers.AutoModelForImageClassification.from_config(config).save_pretrained(folder)
    processor.save_pretrained(folder)
    compared, wrong = 0, []
    for name, settings in [("config.json", config.to_dict()), ("preprocessor_config.json", processor.to_dict())]:
        saved = json.loads((folder / name).read_text())
        unwritten = UNWRITTEN_OF_PROCESSORS if name != "config.json" else [{"is_causal": True}, {"head_dim": 8}]
        for change in [{key: other_value(value)} for key, value in settings.items()] + unwritten:
            write_json(folder / name, saved | change)
            if (ours := our_image_logits(folder, image)) is None:
                continue
            try:
                theirs = their_image_logits(folder, image)
            except Exception:  # transformers takes no such folder, so there is nothing to agree with.
                continue
            compared += 1
            if (ours - theirs).abs().max() > LOGIT_TOLERANCE:
                wrong.append(change)
        write_json(folder / name, saved)
    assert not wrong
    assert compared >= 10


@pytest.mark.parametrize("has_table", [True, False], ids=["own head", "head alone"])
def test_a_head_beside_or_for_the_tied_table(has_table, tmp_path):
    folder = tmp_path / "model"
    transformers.LlamaForCausalLM(
        transformers.LlamaConfig(**SIZES, **GROUPED, tie_word_embeddings=True)
    ).save_pretrained(folder)
    tensors = {name: tensor.clone() for name, tensor in load_file(folder / "model.safetensors").items()}
    tensors["lm_head.weight"] = torch.randn(256, 32) if has_table else tensors.pop("model.embed_tokens.weight")
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    assert (our_logits(folder) - their_logits(folder)).abs().max() < LOGIT_TOLERANCE
