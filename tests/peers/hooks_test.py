"""The shipped hooks log to the real MLflow, in a local store, and to the real Weights & Biases, offline."""

import json
import shlex
import struct
import subprocess
import sys

import pytest

from support import ROOT, train

CONFIG = {
    "model": {"type": "resnet", "depth": 8},
    "data": {"type": "fake", "image_size": 6, "eval_samples": 8},
    "train": {"steps": 6, "batch_size": 8, "log_every": 1, "eval_every": 2},
}
NAMED_SET = {"step": 0, "split": "eval", "set": "c++ (new)", "loss": 2.5, "perplexity": None}


@pytest.fixture(autouse=True)
def offline(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("DO_NOT_TRACK", "true")
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for name in ("WANDB_DIR", "WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path))


def stop_resume_and_start_anew(folder, script):
    """Also feeds the hook one record with no run folder. Returns the resumed run's records."""
    command = [sys.executable, str(ROOT / "scripts/hooks" / script)]
    hook = ["--on-record", shlex.join(command), "--hook-timeout", 300]
    train(folder, CONFIG, *hook, "--stop-after", 3)
    train(folder, CONFIG, *hook, "--set", "train.steps=8")
    records = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
    train(folder, CONFIG, *hook, "--fresh", "--stop-after", 1)
    subprocess.run(command, input=json.dumps(NAMED_SET) + "\n", text=True, check=True)
    return records


def curve(records, split, key):
    return [(record["step"], record[key]) for record in records if record["split"] == split]


def test_mlflow_has_one_run_through_a_resume(tmp_path):
    from mlflow import MlflowClient  # Imported here, once its telemetry is off.

    records = stop_resume_and_start_anew(tmp_path / "run", "to_mlflow.py")
    client = MlflowClient()
    resumed, fresh, folderless = client.search_runs(["0"], order_by=["start_time ASC"])
    for split, key in (("train", "loss"), ("eval", "accuracy")):
        points = client.get_metric_history(resumed.info.run_id, f"{split}/{key}")
        assert sorted((point.step, point.value) for point in points) == curve(records, split, key)
    assert (resumed.info.run_name, resumed.info.status) == ("run", "FINISHED")
    assert (resumed.data.params["model.type"], resumed.data.params["train.steps"]) == ("resnet", "6")
    assert resumed.data.tags["resumed_with.train.steps"] == "8"
    assert resumed.data.metrics["summary/eval/loss"] == records[-1]["loss"]
    assert (fresh.info.status, fresh.data.tags["summary/status"]) == ("KILLED", "stopped")
    assert folderless.data.metrics == {"eval/c__ _new_/loss": 2.5}


def wandb_entries(path):
    """The messages of an offline run. The file is a LevelDB log: blocks of 32 KiB, with a header before each piece."""
    from wandb.proto.wandb_internal_pb2 import Record

    data, at, message = path.read_bytes(), 7, b""
    while at + 7 <= len(data):
        if -at % 32768 in range(1, 7):
            at += -at % 32768
            continue
        _, length, kind = struct.unpack_from("<IHB", data, at)
        message += data[at + 7 : at + 7 + length]
        at += 7 + length
        if kind in (1, 4):  # A whole message, or its last piece.
            yield Record.FromString(message)
            message = b""


def wandb_launch(path):
    def fields(items):
        return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}

    entries = list(wandb_entries(path))
    return {
        "id": next(entry.run.run_id for entry in entries if entry.HasField("run")),
        "rows": [fields(entry.history.item) for entry in entries if entry.HasField("history")],
        "config": fields(item for entry in entries for item in entry.config.update),
        "summary": fields(item for entry in entries for item in entry.summary.update),
    }


def test_wandb_has_one_run_through_a_resume(tmp_path):
    records = stop_resume_and_start_anew(tmp_path / "run", "to_wandb.py")
    files = sorted(tmp_path.glob("wandb/offline-run-*/*.wandb"), key=lambda path: path.stat().st_mtime_ns)
    first, resumed, fresh, folderless = map(wandb_launch, files)
    assert first["id"] == resumed["id"] != fresh["id"]
    for split, key in (("train", "loss"), ("eval", "accuracy")):
        name = f"{split}/{key}"
        points = [(row["step"], row[name]) for row in first["rows"] + resumed["rows"] if name in row]
        assert points == curve(records, split, key)
    assert (first["config"]["train"]["steps"], resumed["config"]["train"]["steps"]) == (6, 8)
    assert (first["summary"]["summary/status"], resumed["summary"]["summary/status"]) == ("stopped", "completed")
    assert folderless["rows"][0]["eval/c++ (new)/loss"] == 2.5
