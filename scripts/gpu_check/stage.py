"""A stage: commands under one time limit and in one log, and the checks that came of them."""

import contextlib
import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

# Ends every stage as its time limit would, so that the logs and the summary are still written.
interrupted = threading.Event()

# More processes on one card would mostly wait for their time slices, and look hung.
MOST_AT_ONCE = min(4, len(os.sched_getaffinity(0)))

# The settings with which a failed check is retried. The first retry that passes points to the cause.
RETRIES = {"without graphs": ["cuda.graphs=false"], "without autotuning": ["cuda.autotune=false"]}

# A check that can be retried. It takes extra settings for its runs on the device, and returns its finding.
Retriable = Callable[[list[str]], str]


class Failed(Exception):
    pass


class Skipped(Exception):
    pass


def at_once(*jobs: Callable[[], object], most: int = MOST_AT_ONCE) -> None:
    with ThreadPoolExecutor(most) as pool:
        for future in [pool.submit(job) for job in jobs]:
            future.result()


def set_flags(settings: Iterable[str]) -> list[str]:
    return [word for setting in settings for word in ("--set", setting)]


class Process:
    def __init__(self, command: Sequence[str | Path], environment: Mapping[str, str], scratch: Path, log: Path) -> None:
        self._title = shlex.join(map(str, command))
        self._folder = Path(tempfile.mkdtemp(dir=scratch))
        self._log = log
        self._start = time.monotonic()
        # Copies of mpirun that share a temporary folder delete it under each other.
        environment = {**environment, "TMPDIR": str(self._folder)}
        with (self._folder / "stdout").open("w") as stdout, (self._folder / "stderr").open("w") as stderr:
            self._child = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=stdout, stderr=stderr, env=environment, start_new_session=True
            )

    def output(self, stream: str = "stdout") -> str:
        return (self._folder / stream).read_text(errors="replace")

    def json_lines(self) -> list[dict[str, Any]]:
        """The JSON lines of standard output, to which NCCL also writes its warnings."""
        return [json.loads(line) for line in self.output().splitlines() if line.startswith("{")]

    def complaint(self) -> str:
        lines = [line.strip() for line in (self.output() + self.output("stderr")).splitlines() if line.strip("- ")]
        errors = (line for line in lines if line.startswith(("FAILED", "error:")))
        return next(errors, lines[-1] if lines else "no output")

    def warnings(self) -> str:
        """The process's warnings, to append to a finding. They name the engines that were rejected."""
        return "".join(f"; {line}" for line in self.output("stderr").splitlines() if line.startswith("warning:"))

    def close_input(self) -> None:
        assert self._child.stdin
        self._child.stdin.close()

    def wait(self, deadline: float, until: Callable[[], bool] = lambda: False) -> None:
        """Returns when the process has ended or `until` holds. At the deadline it ends the process, and fails."""
        while self._child.poll() is None:
            if until():
                return
            if interrupted.wait(0.05) or time.monotonic() > deadline:
                self._stop()
                reason = "interrupted" if interrupted.is_set() else "stopped at the time limit"
                self._write_log(reason)
                raise Skipped(reason) if interrupted.is_set() else Failed(reason)

    def finish(self, deadline: float) -> "Process":
        self.close_input()
        self.wait(deadline)
        self._write_log(f"exit status {self._child.returncode}")
        return self

    def expect(self, status: int = 0) -> "Process":
        if self._child.returncode != status:
            raise Failed(f"exit status {self._child.returncode}: {self.complaint()}")
        return self

    def _stop(self) -> None:
        # SIGKILL alone would leave mpirun no time to end its ranks, which have process groups of their own.
        for number in (signal.SIGTERM, signal.SIGKILL):
            with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(self._child.pid, number)
                self._child.wait(3)

    def _write_log(self, ending: str) -> None:
        seconds = time.monotonic() - self._start
        with self._log.open("a") as log:
            log.write(f"$ {self._title}\n{self.output('stderr')}{self.output()}[{ending}, {seconds:.1f} s]\n\n")


class Stage:
    def __init__(self, name: str, limit: float, log: Path, scratch: Path) -> None:
        self.name, self.limit, self.log, self.scratch = name, limit, log, scratch
        self.checks: list[dict[str, str]] = []
        self.measurements: list[dict[str, Any]] = []
        self.seconds = 0.0
        self.deadline = 0.0
        self.retries_share_a_card = False
        self._retries: list[Callable[[], None]] = []

    def attempt(self, work: Callable[[], None]) -> None:
        """Runs the stage. Retries come last, so that they take no time from what has not been tried at all."""
        start = time.monotonic()
        self.deadline = start + self.limit
        self.check("all", work)
        at_once(*self._retries, most=MOST_AT_ONCE if self.retries_share_a_card else 1)
        self.seconds = time.monotonic() - start

    def check(self, name: str, work: Callable[[], str | None]) -> bool:
        """Records a pass if `work` returns what it found, and the reason if it raises."""
        try:
            if (finding := work()) is not None:
                self.record(name, "passed", finding)
            return True
        except Skipped as reason:
            self.record(name, "skipped", str(reason))
        except Exception as error:  # Even a bug in this script must not stop the other checks.
            self.record(name, "failed", str(error) if isinstance(error, Failed) else repr(error))
        return False

    def check_and_retry(self, name: str, work: Retriable) -> bool:
        def first_try() -> str:
            try:
                return work([])
            except Failed as failure:
                self._retries.append(partial(self._retry, name, work, str(failure)))
                raise

        return self.check(name, first_try)

    def _retry(self, name: str, work: Retriable, failure: str) -> None:
        outcomes: list[str] = []

        def fails(how: str, settings: list[str]) -> str:
            try:
                work(settings)
                outcomes.append(f"passes {how}")
                return ""
            except Skipped:
                outcomes.append(f"not tried {how}")
                return "skipped"
            except Exception as error:
                outcomes.append(f"also fails {how}")
                return str(error) or repr(error)

        # Each start of Lockstep rules out one faulting engine. Until none is left, any retry would seem to help.
        while "Start the job again" in failure:
            failure = fails("with that engine passed over", [])
        if "a kernel that this job needs is wrong" in failure:
            failure = fails("without the self-test", ["cuda.self_test=false"])
        for how, settings in RETRIES.items():
            failure = failure and fails(how, settings)
        check = next(check for check in self.checks if check["name"] == name)
        check["retries"] = ", ".join(outcomes)
        sys.stderr.write(f"{self.name}, {name}: {check['retries']}\n")

    def record(self, name: str, status: str, detail: str) -> None:
        self.checks.append({"name": name, "status": status, "detail": detail})
        sys.stderr.write(f"{self.name}, {name}: {status}: {detail}\n")

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def start(self, command: Sequence[str | Path], environment: Mapping[str, str]) -> Process:
        if interrupted.is_set() or time.monotonic() > self.deadline:
            raise Skipped("interrupted" if interrupted.is_set() else "the stage had no time left")
        return Process(command, environment, self.scratch, self.log)

    def run(self, command: Sequence[str | Path], environment: Mapping[str, str]) -> Process:
        """Runs a command for at most two thirds of the stage's limit, so that a hang leaves time for the others."""
        return self.start(command, environment).finish(min(self.deadline, time.monotonic() + self.limit * 2 / 3))

    def results(self) -> dict[str, Any]:
        checks = sorted(self.checks, key=lambda check: check["name"])
        return {"seconds": round(self.seconds, 1), "checks": checks, "measurements": self.measurements}
