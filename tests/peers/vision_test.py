"""ConvNeXt, DINOv2 and resized ViTs against their libraries, and the exports to ONNX and timm."""

import json

import onnx
import onnxruntime
import pytest
import timm
import torch
import transformers
from safetensors.torch import load_file

import philox
from support import (
    LOGIT_TOLERANCE,
    MODELS,
    embed,
    largest_difference,
    lockstep,
    timm_logits,
    timm_model,
    timm_pixels,
    train,
    transformers_classifier,
    transformers_pixels,
)

EXPORT_TOLERANCE = 1e-4


def embed_with(model, files, scratch, layer, *settings):
    output = scratch / "embedded.safetensors"
    lockstep("embed", model, *files, "--layer", layer, "--output", output, *(f"--set={each}" for each in settings))
    return load_file(output)[layer].clone()


def randomized(model):
    """Gains and scales start at values that would hide a mistake."""
    for name, parameter in model.named_parameters():
        deviation = parameter[0].numel() ** -0.5 if parameter.dim() > 1 else 0.3
        parameter.data.normal_(0.7 if parameter.dim() == 1 and "bias" not in name else 0, deviation)
    return model


def save_small(folder, family, size=64):
    if family == "convnext":
        config = transformers.ConvNextConfig(depths=[1, 2, 1, 1], hidden_sizes=[12, 24, 40, 56], num_labels=4)
        processor = transformers.ConvNextImageProcessor(size={"shortest_edge": size})
    else:
        config = transformers.Dinov2Config(
            hidden_size=32, num_hidden_layers=3, num_attention_heads=2, image_size=56, num_labels=4
        )
        processor = transformers.BitImageProcessor(size={"shortest_edge": 64}, crop_size={"height": 56, "width": 56})
    randomized(transformers.AutoModelForImageClassification.from_config(config)).save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


def test_dinov2_gives_transformers_features(tmp_path, photos, report):
    folder = MODELS / "facebook/dinov2-small"
    pixels = transformers_pixels(folder, photos, backend="pil")
    hidden = transformers.AutoModel.from_pretrained(folder).requires_grad_(False)(pixels).last_hidden_state
    pooled = torch.cat([hidden[:, 0], hidden[:, 1:].mean(1)], 1)
    for layer, theirs in {"pool": pooled, "final_norm": hidden}.items():
        difference = largest_difference(embed(folder, photos, tmp_path, layer), theirs)
        report(f"{layer} differs by {difference:.1e}")
        assert difference < LOGIT_TOLERANCE


def test_convnext_tiny_gives_transformers_logits(tmp_path, photos, report):
    folder = tmp_path / "tiny"
    randomized(
        transformers.ConvNextForImageClassification(transformers.ConvNextConfig(num_labels=1000))
    ).save_pretrained(folder)
    transformers.ConvNextImageProcessor(size={"shortest_edge": 224}).save_pretrained(folder)
    theirs = transformers_classifier(folder)(transformers_pixels(folder, photos, backend="pil")).logits
    difference = largest_difference(embed(folder, photos, tmp_path), theirs)
    report(f"the logits differ by {difference:.1e}")
    assert difference < LOGIT_TOLERANCE


def test_vit_at_384_pixels_gives_transformers_logits(tmp_path, photos, report):
    folder = MODELS / "google/vit-base-patch16-224"
    pixels = transformers_pixels(folder, photos[:3], backend="pil", size={"height": 384, "width": 384})
    theirs = transformers_classifier(folder)(pixels, interpolate_pos_encoding=True).logits
    difference = largest_difference(embed_with(folder, photos[:3], tmp_path, "head", "model.image_size=384"), theirs)
    report(f"the logits differ by {difference:.1e}")
    assert difference < LOGIT_TOLERANCE


@pytest.mark.parametrize("size", [96, 288])
def test_a_vit_of_timm_is_resized_as_timm_does(tmp_path, photos, size):
    folder = tmp_path / "vit"
    timm.models._hub.save_for_hf(
        randomized(timm.create_model("vit_tiny_patch16_224", num_classes=5)), folder, safe_serialization=True
    )
    model = timm_model(folder).requires_grad_(False)
    model.set_input_size(img_size=(size, size))
    theirs = model(timm_pixels(model, photos, input_size=(3, size, size)))
    assert (
        largest_difference(embed_with(folder, photos, tmp_path, "head", f"model.image_size={size}"), theirs)
        < LOGIT_TOLERANCE
    )


def drop_paths_as_lockstep(model, family, rate, rows):
    """Scales each branch by Lockstep's draws of stochastic depth."""
    if family == "convnext":
        blocks = [
            (f"stage{stage + 1}.block{index}", layer)
            for stage, each in enumerate(model.convnext.encoder.stages)
            for index, layer in enumerate(each.layers)
        ]
        branches = [(depth, path, layer.pwconv2) for depth, (path, layer) in enumerate(blocks)]
    else:
        blocks = model.dinov2.encoder.layer
        branches = [
            (depth, f"block{depth}.{name}", scale)
            for depth, layer in enumerate(blocks)
            for name, scale in (("attention", layer.layer_scale1), ("feed_forward", layer.layer_scale2))
        ]
    for depth, path, module in branches:
        own_rate = rate * depth / (len(blocks) - 1)
        numbers = torch.tensor(
            [philox.draw(philox.stream(0, path + ".drop_path"), row, 0)[0] % 65536 for row in range(rows)]
        )
        factors = (numbers >= int(own_rate * 65536)) / (1 - own_rate)
        module.register_forward_hook(lambda _, __, y, factors=factors: y * factors.view(-1, *[1] * (y.dim() - 1)))


@pytest.mark.parametrize("family", ["convnext", "dinov2"])
def test_a_step_with_stochastic_depth_has_pytorchs_gradients(tmp_path, image_folder, report, family):
    """With plain SGD at a rate of 1, the weights move by their gradients. 76 pixels leave a remainder at two stages."""
    folder = save_small(tmp_path / "start", family, size=76)
    config = {
        "model": {
            "pretrained": folder,
            "drop_path": 0.5,
            "class_names": sorted(each.name for each in image_folder.iterdir()),
        },
        "data": {"type": "image_folder", "train": image_folder, "eval_fraction": 0},
        "optimizer": {"type": "sgd", "learning_rate": 1, "momentum": 0, "weight_decay": 0, "clip_norm": 0},
        "schedule": {"type": "constant"},
        "train": {"steps": 1, "batch_size": 8},
    }
    described = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(
        json.dumps({**described, "id2label": dict(enumerate(config["model"]["class_names"]))})
    )
    run = train(tmp_path / "run", config, "--dump", "input", "--dump", "head")
    dump = load_file(run / "dump-00000001.safetensors")
    lockstep("export", run, tmp_path / "end")

    model = transformers_classifier(folder).requires_grad_(True)
    drop_paths_as_lockstep(model, family, 0.5, 8)
    labels = (dump["activation/head"].softmax(1) - 8 * dump["activation_gradient/head"]).argmax(1)
    model(dump["activation/input"].permute(0, 3, 1, 2), labels=labels).loss.backward()
    start, worst = dict(model.named_parameters()), 0
    largest = max(each.grad.abs().max() for each in start.values() if each.grad is not None)
    for name, moved in transformers_classifier(tmp_path / "end").named_parameters():
        worst = max(worst, ((start[name] - moved - start[name].grad).abs().max() / largest).item())
    report(f"the gradients differ by {worst:.1e} of the largest")
    assert worst < 1e-5


SMALL_VIT = {"type": "vit", "layers": 2, "heads": 2, "width": 24, "feed_forward": 70, "patch": 8}
EXPORTED = {
    "resnet8": ({"type": "resnet", "depth": 8}, {"image_size": [24, 40]}, False),
    "resnet18": ({"pretrained": MODELS / "timm/resnet18.a1_in1k"}, {"image_size": 64, "eval_image_size": 96}, True),
    "resnet50": ({"pretrained": MODELS / "microsoft/resnet-50"}, {"image_size": 64}, True),
    "vit": (SMALL_VIT, {"image_size": 32, "eval_image_size": 48}, True),
    "vit_with_lora": (
        {"pretrained": MODELS / "google/vit-base-patch16-224", "norm_epsilon": 1e-6, "lora": {"rank": 2}},
        {"image_size": 32},
        True,
    ),
    "prompted_vit": (
        {**SMALL_VIT, "prompts": {"pool": 5, "length": 2, "chosen": 2}, "freeze": []},
        {"image_size": 32},
        False,
    ),
    "convnext": (
        {"type": "convnext", "depths": [1, 1, 2, 1], "widths": [8, 16, 24, 32], "initial_scale": 0.5},
        {"image_size": 76},
        True,
    ),
    "dinov2": ({"pretrained": MODELS / "facebook/dinov2-small"}, {"image_size": 56}, False),
}


@pytest.mark.parametrize("case", EXPORTED)
def test_onnxruntime_and_timm_give_our_logits(tmp_path, image_folder, photos, report, case):
    model, data, is_in_timm = EXPORTED[case]
    config = {
        "model": model,
        "data": {"type": "image_folder", "train": image_folder, **data},
        "train": {"steps": 4 if "pretrained" in model else 40, "batch_size": 8},
    }
    run = train(tmp_path / "run", config)
    ours = embed(run, photos, tmp_path)
    lockstep("export", run, tmp_path / "model.onnx")
    onnx.checker.check_model(tmp_path / "model.onnx", full_check=True)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    images = embed(run, photos, tmp_path, "input").permute(0, 3, 1, 2).numpy()
    theirs = torch.cat([torch.from_numpy(session.run(None, {"images": part})[0]) for part in (images[:1], images[1:])])
    report(f"onnxruntime differs by {largest_difference(ours, theirs):.1e}")
    assert largest_difference(ours, theirs) < EXPORT_TOLERANCE
    metadata = {key: json.loads(value) for key, value in session.get_modelmeta().custom_metadata_map.items()}
    assert metadata["labels"] == ["café", "cat", "motor cycle", "rocket"]
    assert metadata["preprocessing"]["image_size"] == list(images.shape[2:])
    if not is_in_timm:
        return

    lockstep("export", run, tmp_path / "timm", "--format", "timm")
    theirs = timm_logits(tmp_path / "timm", photos)
    difference = largest_difference(
        embed_with(run, photos, tmp_path, "head", "model.resize=timm_crop") if case != "vit_with_lora" else ours, theirs
    )
    report(f"timm differs by {difference:.1e}")
    assert difference < EXPORT_TOLERANCE
    assert largest_difference(embed(tmp_path / "timm", photos, tmp_path), theirs) < EXPORT_TOLERANCE
