#!/usr/bin/env python3
"""Logs a run to Weights & Biases: lockstep train CONFIG --on-record to_wandb.py

WANDB_PROJECT, WANDB_ENTITY and WANDB_MODE say where.
"""

import os
import sys

from lockstep_run import Run, flatten, open_run, records

try:
    import wandb
except ImportError:
    sys.exit(f"{sys.executable} has no Weights & Biases; install it with `pip install wandb`")


def track(run: Run) -> None:
    name = os.environ.get("WANDB_NAME", run.name)
    tracked = wandb.init(id=run.recall("wandb").get("id"), resume="allow", name=name)
    run.remember("wandb", {"id": tracked.id})
    tracked.config.update(run.config(), allow_val_change=True)
    # The client drops a row whose own step does not rise, as after a resume. So our step is a field, and the x axis.
    tracked.define_metric("*", step_metric="step")
    for step, numbers in records():
        tracked.log({"step": step, **numbers})
    summary = run.summary()
    tracked.summary.update(flatten(summary, "/", "summary/"))
    tracked.finish(exit_code=1 if summary.get("status") in ("failed", "killed") else 0)


if __name__ == "__main__":
    with open_run() as this_run:
        track(this_run)
