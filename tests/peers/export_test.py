"""Models that were trained here, exported, and loaded by transformers."""

import pytest

from support import (
    LOGIT_TOLERANCE,
    assert_same_top,
    embed,
    largest_difference,
    lockstep,
    train,
    transformers_classifier,
    transformers_pixels,
)

RESNET = {"type": "resnet", "depth": 18}
VIT = {"type": "vit", "layers": 2, "heads": 3, "width": 48, "patch": 8}


@pytest.mark.parametrize(
    ("model", "mode", "ranks"),
    [(RESNET, "RGB", 2), (RESNET, "L", 1), (VIT, "RGB", 1), (VIT, "L", 1)],
    ids=["resnet18_on_2_ranks", "resnet18_grey", "vit", "vit_grey"],
)
def test_export(model, mode, ranks, photos, image_folder, tmp_path, report):
    config = {
        "model": {**model, "channels": len(mode)},
        "data": {"type": "image_folder", "train": image_folder, "image_size": 48},
        "optimizer": {"type": "adamw", "learning_rate": 1e-3},
        "train": {"steps": 20, "batch_size": 8},
    }
    run = train(tmp_path / "run", config, *(["--ranks", ranks] if ranks > 1 else []))
    folder = tmp_path / "exported"
    lockstep("export", run, folder)

    loaded = transformers_classifier(folder)
    assert loaded.config.id2label == dict(enumerate(sorted(path.name for path in image_folder.iterdir())))
    logits = loaded(transformers_pixels(folder, photos, mode, backend="pil")).logits
    ours = embed(run, photos, tmp_path)
    difference = largest_difference(ours, logits)
    report(f"logits within {difference:.1e}")
    assert difference < LOGIT_TOLERANCE
    assert embed(folder, photos, tmp_path).equal(ours)

    predictions = lockstep("predict", run, *photos)
    assert_same_top(predictions, photos, logits, loaded.config.id2label)
    default_logits = loaded(transformers_pixels(folder, photos, mode)).logits
    assert [line["top"][0]["index"] for line in predictions] == default_logits.argmax(1).tolist()
