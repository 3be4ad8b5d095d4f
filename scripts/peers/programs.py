"""Runs the programs that the benchmarks time."""

import json
import os
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
LOCKSTEP = os.environ.get("LOCKSTEP_PROGRAM", str(ROOT / "build" / "lockstep"))


def peer_environment() -> dict[str, str]:
    """Lets PyTorch put its tensors in huge pages, as Lockstep does, and keeps its ranks on loopback."""
    return {**os.environ, "THP_MEM_ALLOC_ENABLE": "1", "GLOO_SOCKET_IFNAME": "lo"}


def run(command: list[str]) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(command, capture_output=True, text=True, env=peer_environment(), check=False)
    if done.returncode != 0:
        sys.exit(f"error: {' '.join(command)} failed:\n{done.stderr}")
    return done


def run_json(command: list[str]) -> dict[str, Any]:
    result: dict[str, Any] = json.loads(run(command).stdout)
    return result


def run_measured(command: list[str]) -> tuple[float, int]:
    """Returns the process's seconds and peak bytes, from GNU time: a direct child would inherit this process's peak."""
    seconds, kibibytes = run(["time", "--format", "%e %M", *command]).stderr.split()[-2:]
    return float(seconds), 1024 * int(kibibytes)


def speed_up(our_rates: list[float], their_rates: list[float]) -> str:
    """The median of the rounds' ratios, and their range."""
    ratios = [our / their for our, their in zip(our_rates, their_rates, strict=True)]
    return f"{statistics.median(ratios):.2f} x ({min(ratios):.2f} to {max(ratios):.2f})"


def reading_command(images: Path, batch_size: int, steps: int, edits: tuple[str, ...] = ()) -> list[str]:
    """Returns a command that times reading `images` with one worker, as for ImageNet. Writes its config beside them."""
    data = {"type": "image_folder", "train": str(images), "eval_fraction": 0, "image_size": 224, "workers": 1}
    config = {
        "model": {"type": "resnet", "depth": 50, "interpolation": "bilinear"},
        "data": {**data, "augment": ["random_resized_crop", "flip", *edits], "erase_probability": 0.1},
        "train": {"steps": steps, "batch_size": batch_size},
    }
    file = images.with_suffix(".json")
    file.write_text(json.dumps(config))
    return [LOCKSTEP, "bench", str(file), "--data-only", "--device", "cpu", "--threads", "1", "--steps", str(steps)]
