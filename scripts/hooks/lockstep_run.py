"""What a command of `lockstep train --on-record` can learn of its run."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


def flatten(value: dict[str, Any], separator: str, prefix: str = "") -> dict[str, Any]:
    """The leaves of nested objects under joined keys, without those that are null."""
    leaves = {}
    for key, inner in value.items():
        if isinstance(inner, dict):
            leaves.update(flatten(inner, separator, f"{prefix}{key}{separator}"))
        elif inner is not None:
            leaves[prefix + key] = inner
    return leaves


def numbers_in(fields: dict[str, Any]) -> dict[str, float]:
    return {key: value for key, value in fields.items() if type(value) in (int, float)}


def records() -> Iterator[tuple[int, dict[str, float]]]:
    """Each record's step, and its numbers under TensorBoard's names, such as train/loss and eval/SET/loss."""
    for line in sys.stdin.buffer:
        if not line.endswith(b"\n"):
            return  # The job was killed in the middle of a record.
        record = json.loads(line)
        if "split" not in record:
            sys.exit("this hook reads records; pass it to --on-record, from where it also logs the summary")
        series = "/".join(record[key] for key in ("split", "set") if key in record)
        yield record.pop("step"), {f"{series}/{key}": value for key, value in numbers_in(record).items()}


class Run:
    """The run folder. With output_dir null there is none, and so no config, summary or earlier launch."""

    def __init__(self, name: str | None = None, folder: Path | None = None) -> None:
        self.name = name
        self._folder = folder

    def config(self) -> dict[str, Any]:
        return self._read("config.json")

    def summary(self) -> dict[str, Any]:
        """Call it once the records have ended. A job that was killed has left no summary, and has that status."""
        return self._read("summary.json") or ({"status": "killed"} if self._folder else {})

    def recall(self, tracker: str) -> dict[str, Any]:
        """What an earlier launch of this run has passed to remember()."""
        return self._read(f"hook-state/{tracker}.json")

    def remember(self, tracker: str, state: dict[str, Any]) -> None:
        if self._folder:
            path = self._folder / "hook-state" / f"{tracker}.json"
            path.parent.mkdir(exist_ok=True)
            path.with_suffix(".new").write_text(json.dumps(state))
            path.with_suffix(".new").replace(path)

    def _read(self, name: str) -> dict[str, Any]:
        if not self._folder or not (self._folder / name).exists():
            return {}
        return dict(json.loads((self._folder / name).read_bytes()))


@contextmanager
def open_run() -> Iterator[Run]:
    """Holds the run folder open, and so finds it even after it has been moved."""
    path = os.environ.get("LOCKSTEP_RUN_FOLDER")
    if not path:
        yield Run()
        return
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield Run(Path(path).name, Path(f"/proc/self/fd/{descriptor}"))
    finally:
        os.close(descriptor)
