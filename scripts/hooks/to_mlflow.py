#!/usr/bin/env python3
"""Logs a run to MLflow: lockstep train CONFIG --on-record to_mlflow.py

MLFLOW_TRACKING_URI and MLFLOW_EXPERIMENT_NAME say where.
"""

import hashlib
import json
import re
import sys
from typing import Any

from lockstep_run import Run, flatten, numbers_in, open_run, records

try:
    import mlflow
except ImportError:
    sys.exit(f"{sys.executable} has no MLflow; install it with `pip install mlflow`")

STATUSES = {"completed": "FINISHED", "stopped": "KILLED", "killed": "KILLED", "failed": "FAILED"}


def text_of(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def log_numbers(numbers: dict[str, float], step: int) -> None:
    """MLflow refuses most punctuation, which a set's name may have. It sends in batches, from another thread."""
    renamed = {re.sub(r"[^\w/ -]", "_", name): value for name, value in numbers.items()}
    mlflow.log_metrics(renamed, step=step, synchronous=False)


def log_config(config: dict[str, Any], earlier_parameters: dict[str, str]) -> None:
    """A parameter cannot be changed, so a key that a resume has changed becomes the tag resumed_with.KEY."""
    settings = {key: text_of(value) for key, value in flatten(config, ".").items()}
    mlflow.log_params({key: text for key, text in settings.items() if key not in earlier_parameters})
    changed = {key: text for key, text in settings.items() if earlier_parameters.get(key, text) != text}
    mlflow.set_tags({f"resumed_with.{key}": text for key, text in changed.items()})


def log_summary(summary: dict[str, Any]) -> None:
    fields = flatten(summary, "/", "summary/")
    log_numbers(numbers_in(fields), summary.get("step", 0))
    mlflow.set_tags({key: value for key, value in fields.items() if isinstance(value, str)})


def track(run: Run) -> None:
    store = hashlib.sha256(mlflow.get_tracking_uri().encode()).hexdigest()  # The address may hold a password.
    run_ids = run.recall("mlflow")
    tracked = mlflow.start_run(run_id=run_ids.get(store), run_name=run.name)
    run.remember("mlflow", {**run_ids, store: tracked.info.run_id})
    for key in tracked.data.tags:
        if key.startswith(("summary/", "resumed_with.")):
            mlflow.delete_tag(key)  # These described the launch before.
    log_config(run.config(), tracked.data.params)
    for step, numbers in records():
        log_numbers(numbers, step)
    summary = run.summary()
    log_summary(summary)
    mlflow.flush_async_logging()
    mlflow.end_run(STATUSES[summary.get("status", "completed")])


if __name__ == "__main__":
    with open_run() as this_run:
        track(this_run)
