"""Training runs on one rank or several, and how two runs are compared."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .host import ROOT, Host
from .stage import Failed, Process, Stage

# NCCL lets ranks share a card only if it takes them for different hosts. Open MPI 5 crashes on a command for each rank.
AS_OWN_HOST = ["sh", "-c", 'export NCCL_HOSTID="host-$OMPI_COMM_WORLD_RANK"; exec "$@"', "sh"]
OVER_LOOPBACK = {
    "NCCL_NET": "Socket",
    "NCCL_NET_PLUGIN": "none",
    "NCCL_SOCKET_IFNAME": "lo",
    "NCCL_IB_DISABLE": "1",
    "NCCL_P2P_DISABLE": "1",
    "NCCL_SHM_DISABLE": "1",
    "NCCL_NVLS_ENABLE": "0",
    "NCCL_MNNVL_ENABLE": "0",
}

# The tolerance is relative to the f32 loss, or to 1 if that loss is near zero. bf16 rounds each activation by up to
# 2^-9, and a few steps amplify that.
BF16_TOLERANCE = 2**-7


def mpirun(ranks: int) -> list[str]:
    return ["mpirun", "-np", str(ranks), "--bind-to", "none", "--oversubscribe", "--allow-run-as-root"]


def on_ranks(stage: Stage, host: Host, command: list[str | Path], ranks: int) -> Process:
    """Runs a command on so many ranks, each with its own card unless the host has only one."""
    if ranks == 1:
        return stage.run([*command, "--ranks", "1"], host.shared_environment(1)).expect()
    if len(host.cards) == 1:
        return stage.run([*mpirun(ranks), *AS_OWN_HOST, *command], host.shared_environment(1) | OVER_LOOPBACK).expect()
    return stage.run([*mpirun(ranks), *command], host.shared_environment(ranks)).expect()


@dataclass(frozen=True)
class Run:
    folder: Path
    summary: dict[str, Any]
    warnings: str

    def metric(self, key: str) -> list[float]:
        return [json.loads(line)[key] for line in (self.folder / "metrics.jsonl").read_text().splitlines()]

    def losses(self) -> list[float]:
        """The training and evaluation losses."""
        return self.metric("loss")

    def checkpoints(self) -> list[Path]:
        return sorted((self.folder / "checkpoints").glob("step-*"))

    def saved_bytes(self) -> list[bytes]:
        return [file.read_bytes() for file in sorted(self.checkpoints()[-1].glob("*.safetensors"))]


@dataclass(frozen=True)
class Job:
    stage: Stage
    host: Host
    config: str
    settings: tuple[str, ...] = ()

    def train(self, more: Iterable[str] = (), ranks: int = 1, folder: Path | None = None, device: str = "") -> Run:
        folder = folder or self.stage.new_folder()
        arguments = ["train", str(ROOT / f"configs/{self.config}.json"), "--output", str(folder)]
        command = self.host.lockstep(*arguments, settings=[*self.settings, *more], device=device)
        done = on_ranks(self.stage, self.host, command, ranks)
        return Run(folder, done.json_lines()[-1], done.warnings())

    def train_on_cpu(self, ranks: int = 1) -> Run:
        return self.train(["train.precision=f32"], ranks, device="cpu")


def compare_losses(run: Run, expected: Run, whose: str, tolerance: float = BF16_TOLERANCE) -> str:
    pairs = zip(run.losses(), expected.losses(), strict=True)
    shares = [float("inf") if loss is None else abs(loss - right) / max(abs(right), 1) for loss, right in pairs]
    finding = f"{len(shares)} losses in {run.summary['precision']} are within {max(shares):.1e} of {whose}"
    if max(shares) > tolerance:
        raise Failed(f"{finding}, and must be within {tolerance:.1e}")
    return finding + run.warnings


def compare_bytes(run: Run, expected: Run, whose: str) -> str:
    if not run.saved_bytes() or run.saved_bytes() != expected.saved_bytes():
        raise Failed(f"the last checkpoint differs from that of {whose}")
    return f"the same bytes as {whose}"
