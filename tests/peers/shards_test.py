"""Shards that others' code wrote evaluate as the folder that they were made from."""

import io
import tarfile
from functools import partial
from pathlib import Path

import pytest
import tfrecord
import webdataset
from torchvision.datasets import ImageFolder

from support import MODELS, lockstep, train, write_json

SHARDS = 3


def write_tarfile(path, samples, form):
    with tarfile.open(path, "w", format=form) as archive:
        for index, (image, label) in enumerate(samples):
            for extension, content in (("jpg", image), ("cls", str(label).encode())):
                # Too long for a plain header, so that each form uses its own extension.
                member = tarfile.TarInfo(f"{'long_' * 25}é{index}.{extension}")
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))


def write_webdataset(path, samples):
    with webdataset.TarWriter(str(path)) as writer:
        for index, (image, label) in enumerate(samples):
            writer.write({"__key__": f"sample{index}", "jpg": image, "cls": label, "json": {"index": index}})


def write_tfrecord(path, samples, image_key, label_key, first_label):
    writer = tfrecord.TFRecordWriter(str(path))
    for image, label in samples:
        box = {"image/object/bbox/xmin": ([0.25, 0.5], "float")}
        writer.write({image_key: (image, "byte"), label_key: (first_label + label, "int"), **box})
    writer.close()


WRITERS = {
    "gnu_tar": ("tar", partial(write_tarfile, form=tarfile.GNU_FORMAT)),
    "pax_tar": ("tar", partial(write_tarfile, form=tarfile.PAX_FORMAT)),
    "webdataset": ("tar", write_webdataset),
    "imagenet_tfrecord": (
        "tfrecord",
        partial(write_tfrecord, image_key="image/encoded", label_key="image/class/label", first_label=1),
    ),
    "tfds_tfrecord": ("tfrecord", partial(write_tfrecord, image_key="image", label_key="label", first_label=0)),
}


@pytest.fixture(scope="module")
def run(image_folder, tmp_path_factory):
    """Trained well enough that a wrong label shows in the loss."""
    config = {
        "model": {"pretrained": MODELS / "timm/resnet18.a1_in1k", "freeze": ["*", "!head"]},
        "data": {"type": "image_folder", "train": image_folder, "eval": image_folder, "image_size": 64},
        "optimizer": {"type": "adamw", "learning_rate": 0.01},
        "train": {"steps": 20, "batch_size": 16},
    }
    return train(tmp_path_factory.mktemp("shards") / "run", config)


@pytest.mark.parametrize("writer", WRITERS)
def test_evaluation(writer, run, image_folder, tmp_path, report):
    kind, write = WRITERS[writer]
    samples = [(Path(file).read_bytes(), label) for file, label in ImageFolder(image_folder).samples]
    for shard in range(SHARDS):
        write(tmp_path / f"shard-{shard}", samples[shard::SHARDS])
    data = {"type": kind, "train": tmp_path / "shard-*", "eval": tmp_path / "shard-*", "image_size": 64}

    [expected] = lockstep("eval", run)
    [actual] = lockstep("eval", run, "--config", write_json(tmp_path / "config.json", {"data": data}))
    report(f"the folder's loss, {expected['loss']:.4f}, within {abs(actual['loss'] - expected['loss']):.1e}")
    assert expected["accuracy"] > 0.5
    assert (actual["samples"], actual["accuracy"]) == (len(samples), expected["accuracy"])
    # The samples are summed in another order.
    assert actual["loss"] == pytest.approx(expected["loss"], rel=1e-5)
