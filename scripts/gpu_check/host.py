"""The machine under test: its cards, and the environment in which Lockstep finds its libraries."""

import json
import os
import subprocess
import sys
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from . import bundle
from .stage import set_flags

ROOT = Path(__file__).resolve().parents[2]

# Makes the libraries log their errors, so that finding a failure's cause needs no second run.
LIBRARIES_ERRORS = {
    "NCCL_DEBUG": "WARN",
    "CUDNN_LOGLEVEL_DBG": "1",
    "CUDNN_LOGDEST_DBG": "stderr",
    "CUBLASLT_LOG_LEVEL": "1",
}
# Open MPI (4, then 5) insists on finding an ssh that it will never call.
NO_SSH = {"OMPI_MCA_plm_rsh_agent": "/bin/false", "PRTE_MCA_plm_ssh_agent": "/bin/false"}


def output_of(*command: str | Path) -> str:
    """The command's output, or an empty string if it is missing or fails."""
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=60).stdout.strip()
    except (OSError, subprocess.SubprocessError):
        return ""


def package_folders(package: str, pattern: str) -> list[Path]:
    spec = find_spec(package)
    roots = spec.submodule_search_locations or [] if spec else []
    return [folder for root in roots for folder in sorted(Path(root).glob(pattern))]


def search_path(*entries: str | Path) -> str:
    return os.pathsep.join(str(entry) for entry in entries if entry)


def environment_for(binaries: list[Path]) -> dict[str, str]:
    environment = dict(os.environ)
    libraries: list[str | Path] = [environment.get("LD_LIBRARY_PATH", "")]
    if bundle.is_bundle(ROOT):
        environment = bundle.with_carried_mpi(ROOT, environment)
        libraries.insert(0, ROOT / "lib")
    environment["PATH"] = search_path(binaries[0].parent, environment.get("PATH", os.defpath))
    environment["LD_LIBRARY_PATH"] = search_path(*libraries)

    missing = {name for file in binaries for name, path in bundle.dependencies(file, environment).items() if not path}
    if any(bundle.NVIDIA_LIBRARY.match(name) for name in missing):
        # Use all of the packaged NVIDIA libraries, since they were tested together and load each other by name.
        libraries += package_folders("nvidia", "*/lib")
    if "libgomp.so.1" in missing:
        libraries += package_folders("torch", "lib")
    return {**environment, "LD_LIBRARY_PATH": search_path(*libraries)}


class Host:
    def __init__(self, device: str, short: bool, timeout_seconds: float, cache: Path) -> None:
        self.device, self.short, self.timeout_seconds = device, short or device == "cpu", timeout_seconds
        bundled = bundle.is_bundle(ROOT)
        self.program = ROOT / ("bin" if bundled else "build") / "lockstep"
        module = Path(os.environ.get("LOCKSTEP_CUDA_MODULE") or self.program.with_name(bundle.MODULE))
        self.binaries = [self.program, *([module] if device == "cuda" else [])]
        for file in self.binaries:
            if not file.exists():
                print(f"error: {file} is missing; build it with scripts/build --cuda", file=sys.stderr)
                sys.exit(2)
        # With a cache of its own, each check starts as a user's first job does.
        self.environment = {
            **LIBRARIES_ERRORS,
            **environment_for(self.binaries),
            **NO_SSH,
            "XDG_CACHE_HOME": str(cache),
        }
        self.environment.pop("NCCL_HOSTID", None)
        self.commit = (
            (ROOT / bundle.COMMIT_FILE).read_text().strip()
            if bundled
            else output_of("git", "-C", ROOT, "describe", "--always", "--dirty", "--exclude=*") or "unknown"
        )

        listing = subprocess.run(
            [self.program, "doctor", "--list"], env=self.environment, stdout=subprocess.PIPE, timeout=60, check=True
        )
        survey = json.loads(listing.stdout)
        self.cases: list[str] = survey["cases"]
        self.libraries: dict[str, str] = survey["libraries"]
        self.obstacle: str = survey["obstacle"] if device == "cuda" else ""
        usable = survey["cards"] if device == "cuda" and not self.obstacle else []
        self.card_name = usable[0]["name"] if usable else "none"
        self.lacks_bf16 = any(card["compute_capability"] < 80 for card in usable)
        visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(len(usable)))))
        self.cards = visible.split(",")[: len(usable)]

    def lockstep(self, *arguments: str | Path, settings: Iterable[str] = (), device: str = "") -> list[str | Path]:
        """A Lockstep command line. Its timeout is short, so that a hang ends in a message that says where."""
        flags = set_flags([f"train.timeout_seconds={self.timeout_seconds}", *settings])
        return [self.program, *arguments, *flags, "--device", device or self.device]

    def shared_environment(self, cards: int) -> dict[str, str]:
        """The environment for concurrent commands. Idle OpenMP threads sleep, to leave the cores to the others."""
        return {**self.environment, "OMP_WAIT_POLICY": "passive", "CUDA_VISIBLE_DEVICES": ",".join(self.cards[:cards])}

    def description(self) -> dict[str, Any]:
        return {
            "device": self.device,
            "short": self.short,
            "card": self.card_name,
            "cards": len(self.cards),
            "driver": output_of("nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader").partition("\n")[0]
            or "none",
            "libraries": self.libraries,
            "commit": self.commit,
            "library_path": self.environment["LD_LIBRARY_PATH"],
        }
