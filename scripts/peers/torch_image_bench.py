"""Times torchvision from JPEG files to collated uint8 batches.

Lockstep normalises and erases on the device, so neither is done here.

Usage: torch_image_bench.py FOLDER pillow|tensor[+edits] BATCH_SIZE STEPS
"""

import json
import sys
import time

import torch
from torch import Tensor
from torch.utils.data import DataLoader, RandomSampler
from torchvision import datasets, io, transforms
from torchvision.transforms import v2

UNTIMED_STEPS = 2


def decode(path: str) -> Tensor:
    image: Tensor = io.decode_jpeg(io.read_file(path), io.ImageReadMode.RGB)
    return image


def open_dataset(folder: str, pipeline: str) -> datasets.ImageFolder:
    on_pillow = pipeline.startswith("pillow")
    library = transforms if on_pillow else v2
    steps = [library.RandomResizedCrop(224, antialias=True), library.RandomHorizontalFlip()]
    if pipeline.endswith("+edits"):
        steps.append(library.TrivialAugmentWide(interpolation=transforms.InterpolationMode.BILINEAR))
    if on_pillow:
        return datasets.ImageFolder(folder, transforms.Compose([*steps, transforms.PILToTensor()]))
    return datasets.ImageFolder(folder, v2.Compose(steps), loader=decode)


def main(folder: str, pipeline: str, batch_size: int, steps: int) -> None:
    torch.set_num_threads(1)
    dataset = open_dataset(folder, pipeline)
    sampler = RandomSampler(dataset, num_samples=(UNTIMED_STEPS + steps) * batch_size)
    # With no worker process, torchvision pays nothing for passing batches between processes.
    batches = iter(DataLoader(dataset, batch_size, sampler=sampler))
    for _ in range(UNTIMED_STEPS):
        next(batches)
    start = time.perf_counter()
    samples = sum(len(images) for images, _ in batches)
    print(json.dumps({"samples_per_second": samples / (time.perf_counter() - start)}))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4]))
