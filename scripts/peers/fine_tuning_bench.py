"""Compares the default fine-tune of a pretrained model with a weighted logistic regression on its frozen features.

Usage: fine_tuning_bench.py MODEL FOLDER... [--set KEY=VALUE]...
Each FOLDER has train/ and test/, with a subfolder for each class. Both sides learn from train/ alone, of which the
fine-tune holds out its usual tenth, and are scored by their balanced accuracy on test/.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score

from programs import LOCKSTEP, run_json


def features_of(model: Path, images: Path, scratch: Path) -> tuple[NDArray[np.float32], list[str]]:
    output = scratch / "features.safetensors"
    run_json([LOCKSTEP, "embed", str(model), str(images), "--output", str(output)])
    with safe_open(output, "np") as file:
        return file.get_tensor("pool"), [Path(name).parent.name for name in json.loads(file.metadata()["files"])]


def regression_score(model: Path, folder: Path, scratch: Path) -> float:
    regression = LogisticRegression(class_weight="balanced", max_iter=5000)
    regression.fit(*features_of(model, folder / "train", scratch))
    features, labels = features_of(model, folder / "test", scratch)
    return float(balanced_accuracy_score(labels, regression.predict(features)))


def fine_tuned_score(model: Path, folder: Path, scratch: Path, settings: list[str]) -> float:
    config = {
        "model": {"pretrained": str(model)},
        "data": {"type": "image_folder", "train": str(folder / "train")},
        "train": {"epochs": 5},
    }
    (scratch / "job.json").write_text(json.dumps(config))
    options = [word for setting in settings for word in ("--set", setting)]
    run_json([LOCKSTEP, "train", str(scratch / "job.json"), "--output", str(scratch / "run"), *options])
    return float(run_json([LOCKSTEP, "eval", str(scratch / "run"), str(folder / "test")])["balanced_accuracy"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--set", action="append", default=[], dest="settings")
    arguments = parser.parse_args()
    print("| Images | Logistic regression | Fine-tune |\n|---|---|---|")
    for folder in arguments.folders:
        with tempfile.TemporaryDirectory() as scratch:
            theirs = regression_score(arguments.model, folder, Path(scratch))
            ours = fine_tuned_score(arguments.model, folder, Path(scratch), arguments.settings)
        print(f"| {folder.name} | {theirs:.1%} | {ours:.1%} |", flush=True)


if __name__ == "__main__":
    main()
