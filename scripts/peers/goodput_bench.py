"""Measures a save and a restart of GPT-2, and simulates the share of useful time in a job that fails at random."""

import json
import random
import statistics
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from overhead_bench import gaps_between, logged_steps

MEAN_SECONDS_BETWEEN_FAILURES = 3 * 3600
CHECKING_SHARE = 0.004  # What the default of train.verify_every spends.


@dataclass(frozen=True)
class Costs:
    """In seconds."""

    interval: float
    save: float
    restart: float
    watchdog: float


def measure_costs() -> Costs:
    every = 5
    job = ["model.context=8", "train.batch_size=1", "train.log_every=1", f"checkpoint.every_steps={every}"]
    with tempfile.TemporaryDirectory() as folder:
        gaps = gaps_between(logged_steps("gpt2_fake.json", [*job, f"train.steps={5 * every + 1}"], "--output", folder))
        # After a failure, the checkpoint is not in the memory of the host that takes over.
        for file in Path(folder).glob("checkpoints/*/*.safetensors"):
            subprocess.run(["dd", f"if={file}", "iflag=nocache", "count=0", "status=none"], check=True)
        resumed = gaps_between(
            logged_steps("gpt2_fake.json", [*job, f"train.steps={5 * every + 2}"], "--output", folder)
        )
        config = json.loads((Path(folder) / "config.json").read_text())
    step = statistics.median(gaps)
    return Costs(
        interval=60 * config["checkpoint"]["every_minutes"],
        save=statistics.mean(gaps[every::every]) - step,
        restart=resumed[0] - step,
        watchdog=config["train"]["timeout_seconds"],
    )


def useful_share(costs: Costs, share_of_hangs: float) -> float:
    """A failure can come at any time, even in a restart. A crash is seen at once, and a hang by the watchdog."""
    generator = random.Random(0)
    useful = total = 0.0
    for _ in range(200_000):
        life = generator.expovariate(1 / MEAN_SECONDS_BETWEEN_FAILURES)
        saves = max(0, life - costs.restart) // (costs.interval + costs.save)
        useful += saves * costs.interval * (1 - CHECKING_SHARE)
        total += life + (costs.watchdog if generator.random() < share_of_hangs else 0)
    return useful / total


def print_goodput() -> None:
    costs = measure_costs()
    print(f"\nGPT-2 saves in {costs.save:.1f} s, and restarts in {costs.restart:.1f} s")
    for name, share in (("no", 0), ("every second", 0.5), ("every", 1)):
        print(f"If {name} failure is a hang, {useful_share(costs, share):.1%} of the simulated time is useful")
