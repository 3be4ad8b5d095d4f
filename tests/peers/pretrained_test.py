"""Published models, from image files to logits and labels."""

import pytest
from timm.data import ImageNetInfo

from support import (
    LOGIT_TOLERANCE,
    MODELS,
    assert_same_top,
    embed,
    largest_difference,
    lockstep,
    timm_logits,
    transformers_classifier,
    transformers_pixels,
)


@pytest.mark.parametrize("name", ["microsoft/resnet-50", "google/vit-base-patch16-224"])
def test_transformers(name, photos, tmp_path, report):
    folder = MODELS / name
    model = transformers_classifier(folder)
    logits = model(transformers_pixels(folder, photos, backend="pil")).logits
    # The default processor resizes with torchvision, which rounds some pixels otherwise than Pillow.
    default_logits = model(transformers_pixels(folder, photos)).logits
    difference = largest_difference(embed(folder, photos, tmp_path), logits)
    between_processors = largest_difference(default_logits, logits)
    report(f"logits within {difference:.1e}; transformers' own two processors, {between_processors:.1e}")
    assert difference < LOGIT_TOLERANCE

    predictions = lockstep("predict", folder, *photos)
    assert_same_top(predictions, photos, logits, model.config.id2label)
    assert_same_top(predictions, photos, default_logits, model.config.id2label)


def test_timm(photos, tmp_path, report):
    folder = MODELS / "timm/resnet18.a1_in1k"
    logits = timm_logits(folder, photos)
    difference = largest_difference(embed(folder, photos, tmp_path), logits)
    report(f"logits within {difference:.1e}")
    assert difference < LOGIT_TOLERANCE

    labels = ImageNetInfo().label_descriptions(detailed=False)
    predictions = lockstep("predict", folder, *photos, "--top", len(labels))
    for line, row in zip(predictions, logits.softmax(1), strict=True):
        by_index = sorted(line["top"], key=lambda entry: entry["index"])
        assert [entry["label"] for entry in by_index] == labels
        assert [entry["probability"] for entry in by_index] == pytest.approx(row.tolist(), rel=2 * LOGIT_TOLERANCE)
    assert_same_top(lockstep("predict", folder, *photos), photos, logits, labels)
