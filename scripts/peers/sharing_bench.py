"""Measures a job's speed beside another on the same cores, and what sleeping idle threads cost a job that is alone."""

import json
import os
import statistics
import subprocess
from concurrent.futures import ThreadPoolExecutor

from programs import LOCKSTEP, ROOT

# The steps to time for each config, which take a few seconds.
JOBS = {"fashion_mnist": 40, "text_bytes": 20}
# GNU OpenMP's own default, which Lockstep replaces.
LONG_SPINS = {"GOMP_SPINCOUNT": "300000"}


def samples_per_second(name: str, environment: dict[str, str]) -> float:
    command = [LOCKSTEP, "bench", str(ROOT / f"configs/{name}.json"), "--device=cpu", f"--steps={JOBS[name]}"]
    done = subprocess.run(command, env={**os.environ, **environment}, cwd=ROOT, capture_output=True, check=True)
    return float(json.loads(done.stdout)["samples_per_second"])


def print_sharing(rounds: int) -> None:
    print("\n| Job | Alone, against long spins | The slower of two at once, against one alone |\n|---|---|---|")
    for name in JOBS:
        alone, shared = [], []
        for _ in range(rounds):
            before, first, second, after = (samples_per_second(name, each) for each in (LONG_SPINS, {}, {}, LONG_SPINS))
            alone.append((first + second) / (before + after))
            with ThreadPoolExecutor(2) as pool:
                shared.append(2 * min(pool.map(samples_per_second, [name] * 2, [{}] * 2)) / (first + second))
        cells = [f"{statistics.median(each):.1%} ({min(each):.1%} to {max(each):.1%})" for each in (alone, shared)]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
