"""The stage ranks: two ranks train as one does and resume exactly, on two cards or both on one."""

import json
from functools import partial
from pathlib import Path

from .host import ROOT, Host
from .stage import Failed, Process, Skipped, Stage, at_once, set_flags

CONFIGS = ("smoke_resnet", "smoke_transformer")
# Few steps, because rounding that takes a ReLU's input across zero makes two runs drift apart.
STEPS, STOP_AFTER = 12, 5
LOSS_TOLERANCE = 1e-3

MPIRUN = ["mpirun", "-np", "2", "--bind-to", "none", "--oversubscribe", "--allow-run-as-root"]
# Open MPI (4, then 5) insists on finding an ssh that it will never call.
NO_SSH = {"OMPI_MCA_plm_rsh_agent": "/bin/false", "PRTE_MCA_plm_ssh_agent": "/bin/false"}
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


def losses(run: Path) -> list[float]:
    records = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    return [record["loss"] for record in records if record["split"] == "train"]


def last_weights(run: Path) -> bytes:
    return (run / f"checkpoints/step-{STEPS:08}/model.safetensors").read_bytes()


class Ranks:
    def __init__(self, stage: Stage, host: Host) -> None:
        self.stage, self.host = stage, host
        self.trained = False

    def environment(self, cards: int) -> dict[str, str]:
        environment = {"NCCL_DEBUG": "WARN", **self.host.shared_environment(cards), **NO_SSH}
        environment.pop("NCCL_HOSTID", None)
        return environment

    def on_two(self, command: list[str | Path]) -> Process:
        if len(self.host.cards) == 1:
            return self.stage.run([*MPIRUN, *AS_OWN_HOST, *command], self.environment(1) | OVER_LOOPBACK).expect()
        return self.stage.run([*MPIRUN, *command], self.environment(2)).expect()

    def folder(self, config: str, run: str) -> Path:
        return self.stage.scratch / f"{config}-{run}"

    def train(self, config: str, run: str) -> list[str | Path]:
        settings = [f"train.steps={STEPS}", "train.micro_batch_size=8", "train.log_every=1"]
        if self.host.device == "cuda":
            settings.append("cuda.autotune=false")  # Timing could choose other engines for each fresh run.
        flags = ["--precision", "f32", "--output", str(self.folder(config, run)), *set_flags(settings)]
        return self.host.lockstep("train", ROOT / f"configs/{config}.json", *flags)

    def doctor(self) -> str:
        self.on_two(self.host.lockstep("doctor"))
        return {0: "on the CPU", 1: "on one card, over loopback"}.get(len(self.host.cards), "on two cards")

    def agreement(self, config: str) -> str:
        self.on_two(self.train(config, "two"))
        self.trained = True
        self.stage.run([*self.train(config, "one"), "--ranks", "1"], self.environment(1)).expect()
        pairs = zip(losses(self.folder(config, "one")), losses(self.folder(config, "two")), strict=True)
        differences = [abs(one - two) for one, two in pairs]
        finding = f"{len(differences)} losses differ from one rank's by up to {max(differences):.1e}"
        if len(differences) != STEPS or not all(difference <= LOSS_TOLERANCE for difference in differences):
            raise Failed(finding)
        return finding

    def resumption(self, config: str) -> str:
        if not (self.folder(config, "two") / f"checkpoints/step-{STEPS:08}").exists():
            raise Skipped("there is no uninterrupted run to compare with")
        command = self.train(config, "resumed")
        stopped = self.on_two([*command, "--stop-after", str(STOP_AFTER)]).json_lines()[-1]
        if stopped["step"] != STOP_AFTER:
            raise Failed(f"--stop-after {STOP_AFTER} stopped at step {stopped['step']}")
        self.on_two(command)
        if last_weights(self.folder(config, "resumed")) != last_weights(self.folder(config, "two")):
            raise Failed("the weights differ from the uninterrupted run's")
        return "the same weights, byte for byte"

    def refusal(self) -> str:
        if self.host.device != "cuda":
            raise Skipped("ranks may share a CPU")
        if not self.trained:
            raise Skipped("two ranks did not train, so a refusal would prove nothing")
        command = [*MPIRUN, *self.train(CONFIGS[0], "refused")]
        return self.stage.run(command, self.environment(1)).expect(2).complaint()

    def check_training(self, config: str) -> None:
        self.stage.check(f"{config} loss", partial(self.agreement, config))
        self.stage.check(f"{config} resumed", partial(self.resumption, config))


def run(stage: Stage, host: Host) -> None:
    ranks = Ranks(stage, host)
    at_once(partial(stage.check, "doctor", ranks.doctor), *(partial(ranks.check_training, name) for name in CONFIGS))
    stage.check("shared card refused", ranks.refusal)
