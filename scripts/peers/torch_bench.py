"""Times PyTorch's training step for a config with fake data, and prints the fields of `lockstep bench` that compare.

Usage: torch_bench.py CONFIG f32|bf16 STEPS THREADS
"""

import json
import re
import statistics
import sys
import time
from pathlib import Path

import torch
from torch import Tensor, nn

from models import Config, make_model, make_optimizer, read_config, train_step

UNTIMED_STEPS = 2


def pad_vocabulary(config: Config) -> None:
    """For speed, as Lockstep does."""
    if "vocabulary" in config["data"]:
        config["data"]["vocabulary"] += -config["data"]["vocabulary"] % 64


def random_batch(config: Config) -> tuple[Tensor, Tensor]:
    rows, data = config["train"]["batch_size"], config["data"]
    if "vocabulary" in data:
        shape = (rows, config["model"]["context"])
        return torch.randint(data["vocabulary"], shape), torch.randint(data["vocabulary"], shape)
    images = torch.randint(256, (rows, data["image_size"], data["image_size"], 3), dtype=torch.uint8)
    return images, torch.randint(data["classes"], (rows,))


def model_of(config: Config) -> nn.Module:
    if config["model"]["type"] != "reformer":
        return make_model(config)
    from reformer import Reformer  # Only here, since transformers adds to the peak memory.

    return Reformer(config["model"], config["data"]["vocabulary"], own_rotations=True)


def peak_memory_bytes() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def main(path: str, precision: str, steps: str, threads: str) -> None:
    torch.set_num_threads(int(threads))
    torch.set_flush_denormal(True)
    config = read_config(Path(path))
    pad_vocabulary(config)
    model = model_of(config)
    optimizer = make_optimizer(model, config["optimizer"])

    seconds = []
    for _ in range(UNTIMED_STEPS + int(steps)):
        batch = random_batch(config)
        start = time.perf_counter()
        train_step(model, optimizer, config, batch, bf16=precision == "bf16")
        seconds.append(time.perf_counter() - start)
    median = statistics.median(seconds[UNTIMED_STEPS:])
    print(json.dumps({"step_seconds": median, "peak_memory_bytes": peak_memory_bytes()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
