"""scripts/sort-imagenet sorts by a devkit archive as torchvision does."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
import scipy.io
from torchvision.datasets import imagenet

from support import ROOT


@pytest.mark.parametrize("packed", [True, False], ids=["archive", "folder"])
def test_devkit(packed, tmp_path, monkeypatch):
    devkit = tmp_path / "ILSVRC2012_devkit_t12"
    (devkit / "data").mkdir(parents=True)
    # As in the real one, the numbers do not follow the synsets' order, and the inner nodes come last.
    classes = [(1, "n02119789", 0), (2, "n02100735", 0), (3, "n02110185", 0), (4, "n00001740", 3)]
    fields = [(name, object) for name in ("ILSVRC2012_ID", "WNID", "words", "gloss", "num_children")]
    synsets = np.array([[(number, name, "a, b", "c", children)] for number, name, children in classes], fields)
    scipy.io.savemat(devkit / "data" / "meta.mat", {"synsets": synsets}, do_compression=True)
    numbers = [3, 1, 2, 2, 1]
    (devkit / "data" / "ILSVRC2012_validation_ground_truth.txt").write_text("".join(f"{n}\n" for n in numbers))
    archive = shutil.make_archive(devkit, "gztar", tmp_path, devkit.name)
    names = [f"ILSVRC2012_val_{index + 1:08}.JPEG" for index in range(len(numbers))]
    val = tmp_path / "val"
    val.mkdir()
    for name in names:
        (val / name).touch()

    subprocess.run([sys.executable, ROOT / "scripts" / "sort-imagenet", val, archive if packed else devkit], check=True)

    monkeypatch.setattr(imagenet, "_verify_archive", lambda *_: None)  # It wants the real archive's checksum.
    imagenet.parse_devkit_archive(tmp_path)
    _, expected = imagenet.load_meta_file(tmp_path)
    assert {path.name: path.parent.name for path in val.rglob("*.JPEG")} == dict(zip(names, expected, strict=True))
