"""The real data of the `training` stage: Debian's, or the bundle's copy."""

import gzip
import math
import struct
from pathlib import Path

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
JARGON = Path("/usr/share/doc/jargon-text/jargon.txt.gz")
TRAINING_IMAGES, TEST_IMAGES = 60_000, 10_000


def place_in_bundle(data: Path) -> str:
    return f"data/{data.name}"


def count_images(folder: Path) -> int:
    with gzip.open(folder / "train-labels-idx1-ubyte.gz") as labels:
        return int(struct.unpack(">II", labels.read(8))[1])


def copy_first_images(source: Path, target: Path, training: int, evaluation: int) -> None:
    """An IDX file is its type and its number of axes in four bytes, then each axis's extent, then the elements."""
    target.mkdir(parents=True)
    for file in source.glob("*-ubyte.gz"):
        with gzip.open(file) as whole, gzip.open(target / file.name, "wb", compresslevel=6) as part:
            kind = whole.read(4)
            count, *extents = struct.unpack(f">{kind[3]}I", whole.read(4 * kind[3]))
            count = min(count, training if file.name.startswith("train") else evaluation)
            part.write(kind + struct.pack(f">{kind[3]}I", count, *extents) + whole.read(count * math.prod(extents)))
