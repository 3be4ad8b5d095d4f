"""The machine under test: its cards, and the environment in which Lockstep finds its libraries."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from . import bundle

ROOT = Path(__file__).resolve().parents[2]


def output_of(*command: str | Path) -> str:
    """Empty if the command is missing or fails."""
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
        # All of them, since they were tested together and load each other by name.
        libraries += package_folders("nvidia", "*/lib")
    if "libgomp.so.1" in missing:
        libraries += package_folders("torch", "lib")
    return {**environment, "LD_LIBRARY_PATH": search_path(*libraries)}


class Host:
    def __init__(self, device: str) -> None:
        self.device = device
        bundled = bundle.is_bundle(ROOT)
        self.program = ROOT / ("bin" if bundled else "build") / "lockstep"
        self.binaries = [self.program, *([self.program.with_name("liblockstep_cuda.so")] if device == "cuda" else [])]
        for file in self.binaries:
            if not file.exists():
                print(f"error: {file} is missing; build it with scripts/build --cuda", file=sys.stderr)
                sys.exit(2)
        self.environment = environment_for(self.binaries)
        self.commit = (
            (ROOT / bundle.COMMIT_FILE).read_text().strip()
            if bundled
            else output_of("git", "-C", ROOT, "describe", "--always", "--dirty", "--exclude=*") or "unknown"
        )

        query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
        listed = [line.rsplit(", ", 1) for line in output_of(*query).splitlines()] if device == "cuda" else []
        self.card_name, self.driver = listed[0] if listed else ("none", "none")
        visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(len(listed)))))
        self.cards = visible.split(",") if listed and visible else []

    def lockstep(self, *arguments: str | Path) -> list[str | Path]:
        return [self.program, *arguments, "--device", self.device]

    def shared_environment(self, cards: int) -> dict[str, str]:
        """For commands that run beside others, whose cores idle OpenMP threads would take by spinning."""
        return {**self.environment, "OMP_WAIT_POLICY": "passive", "CUDA_VISIBLE_DEVICES": ",".join(self.cards[:cards])}

    def description(self) -> dict[str, str | int]:
        return {
            "device": self.device,
            "card": self.card_name,
            "cards": len(self.cards),
            "driver": self.driver,
            "commit": self.commit,
            "library_path": self.environment["LD_LIBRARY_PATH"],
        }
