"""Compares the rate of decoding and augmenting JPEGs on one core with torchvision's two pipelines."""

import os
import random
import statistics
import sys
import tempfile
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

from PIL import Image

from programs import HERE, reading_command, run_json, speed_up

BATCH_SIZE = 64
PHOTOS = ["astronaut.png", "chelsea.png", "coffee.png", "ihc.png", "motorcycle_left.png", "rocket.jpg"]
# Most of ImageNet's images are 500 pixels on the longer side.
SIZES = [(500, 375), (500, 375), (500, 333), (375, 500), (500, 400)]
PEERS = {"pillow": "torchvision: Pillow, transforms", "tensor": "torchvision: decode_jpeg, v2 on uint8"}
RECIPES = {"Crop and flip": (), "With TrivialAugment and erasing": ("trivial_augment", "erase")}


def write_images(folder: Path, count: int) -> None:
    """Writes JPEGs cropped from real photos, about half of them with chroma subsampling."""
    chance = random.Random(0)
    photos = [Image.open(str(files("skimage") / "data" / name)).convert("RGB") for name in PHOTOS]
    for index in range(count):
        photo = chance.choice(photos)
        left, top, right, bottom = (chance.randrange(30) for _ in range(4))
        image = photo.resize(chance.choice(SIZES), box=(left, top, photo.width - right, photo.height - bottom))
        file = folder / f"class{index % 10}" / f"{index}.JPEG"
        file.parent.mkdir(parents=True, exist_ok=True)
        image.save(file, quality=96, subsampling=chance.choice(["4:4:4", "4:2:0"]))


def measure(folder: Path, steps: int, rounds: int, edits: tuple[str, ...]) -> dict[str, list[float]]:
    commands = {"Lockstep": reading_command(folder, BATCH_SIZE, steps, edits)}
    for pipeline, title in PEERS.items():
        arguments = [str(folder), pipeline + ("+edits" if edits else ""), str(BATCH_SIZE), str(steps)]
        commands[title] = [sys.executable, str(HERE / "torch_image_bench.py"), *arguments]
    rates: dict[str, list[float]] = {title: [] for title in commands}
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    for _ in range(rounds):
        for title, command in commands.items():
            result = run_json(command)
            if result.get("extras", {}).get("skipped_samples"):
                sys.exit(f"error: {title} skipped images, which would flatter its rate")
            rates[title].append(result["samples_per_second"])
    os.sched_setaffinity(0, cores)
    return rates


def print_image_rates(count: int, rounds: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "images"
        write_images(folder, count)
        mean_bytes = statistics.mean(file.stat().st_size for file in folder.glob("*/*"))
        tables = {name: measure(folder, max(1, count // BATCH_SIZE), rounds, edits) for name, edits in RECIPES.items()}

    print(f"\n{count:,} JPEGs of {mean_bytes / 1000:.0f} kB on average, to uint8 batches of 224 x 224, on one core;")
    print(f"torchvision {version('torchvision')}, Pillow {version('pillow')}\n")
    print("| Augmentation | Pipeline | Images a second | Lockstep's speed-up |")
    print("|---|---|---|---|")
    for name, rates in tables.items():
        for title, theirs in rates.items():
            ratio = "" if title == "Lockstep" else speed_up(rates["Lockstep"], theirs)
            print(f"| {name} | {title} | {statistics.median(theirs):.0f} | {ratio} |", flush=True)
