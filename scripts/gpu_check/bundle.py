"""The bundle: Lockstep with Open MPI and its other libraries, to run on a host that has only NVIDIA's and PyTorch."""

import io
import os
import re
import subprocess
import sys
import tarfile
from collections.abc import Mapping
from pathlib import Path

from . import data

TOP_FOLDER = "lockstep-gpu-check"
COMMIT_FILE = "bundled-commit"
MODULE = "liblockstep_cuda.so"
LARGEST_BYTES = 55 * 2**20
FEWEST_IMAGES = 20_000

NVIDIA_LIBRARY = re.compile(r"lib(cuda|cudnn|cublas|nccl|nvrtc|nvJitLink|nvidia)")
# System libraries are not bundled: the driver and NVIDIA's libraries may need the host's newer versions.
SYSTEM_LIBRARY = re.compile(r"ld-linux|lib(c|m|mvec|dl|rt|pthread|util|resolv|stdc\+\+|gcc_s|gomp)\.so")
# The Open MPI components that ranks on one host need. The rest would pull in every network's and scheduler's libraries.
MPI_COMPONENT = re.compile(
    r"mca_((allocator|bml|errmgr|filem|grpcomm|iof|odls|oob|rcache|regx|rmaps|rml|routed|rtc|shmem|state)_\w+"
    r"|btl_(self|vader)|coll_(basic|libnbc|self|tuned)|ess_(env|hnp|pmi|singleton)|osc_sm|plm_(isolated|rsh)"
    r"|pmix_(ext3x|pmix3x|isolated)|pml_ob1|reachable_weighted|schizo_(ompi|orte))\.so"
)


def is_bundle(root: Path) -> bool:
    return (root / COMMIT_FILE).exists()


def with_carried_mpi(root: Path, environment: Mapping[str, str]) -> dict[str, str]:
    """Drops the settings of the host's MPI, and points ours away from the folders it was built for."""
    foreign = ("OMPI_", "OPAL_", "ORTE_", "PMIX_", "PMI_", "PRTE_", "HWLOC_")
    settings = {name: value for name, value in environment.items() if not name.startswith(foreign)}
    settings.setdefault("HOME", str(root))  # Without it PMIx crashes for a user who is not in /etc/passwd.
    for project, folder in (("OPAL", "openmpi"), ("PMIX", "pmix")):
        settings |= {
            f"{project}_PREFIX": str(root),
            f"{project}_BINDIR": str(root / "bin"),
            f"{project}_LIBDIR": str(root / "lib"),
            f"{project}_PKGLIBDIR": str(root / "lib" / folder),
            f"{project}_DATADIR": str(root / "share"),
            f"{project}_PKGDATADIR": str(root / "share" / folder),
            f"{project}_SYSCONFDIR": str(root / "etc"),
        }
    return settings | {
        "HWLOC_PLUGINS_PATH": str(root / "lib/hwloc"),
        "OMPI_MCA_mca_base_param_files": os.devnull,
        "OMPI_MCA_plm_rsh_agent": "/bin/false",
        # Containers and sandboxes often forbid what the defaults use: ptrace, and locks in shared files.
        "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
        "PMIX_MCA_gds": "hash",
    }


def dependencies(file: Path, environment: Mapping[str, str] = os.environ) -> dict[str, Path | None]:
    """The libraries that the loader would load with `file`, and None for each that it cannot find."""
    listing = subprocess.run(["ldd", file], capture_output=True, text=True, env=environment, check=False).stdout
    found = re.findall(r"^\s*(\S+) => (?:not found|(.+) \(0x)", listing, flags=re.MULTILINE)
    return {name: Path(path) if path else None for name, path in found}


def files_in(folder: Path, pattern: str, place: str) -> dict[str, Path]:
    return {f"{place}/{file.relative_to(folder)}": file for file in sorted(folder.glob(pattern)) if file.is_file()}


def open_mpi_files() -> dict[str, Path]:
    query = ["ompi_info", "--parsable", "--path", "all"]
    listing = subprocess.run(query, capture_output=True, text=True, check=True).stdout
    folders = {name: Path(path) for name, path in re.findall(r"^path:(\w+):(.*)", listing, flags=re.MULTILINE)}
    if not (folders["bindir"] / "orterun").exists():
        sys.exit("error: a bundle carries Open MPI 4; make it on Debian 12, or on Ubuntu 22.04 or 24.04")
    components = files_in(folders["pkglibdir"], "*.so", "lib/openmpi")
    return {
        "bin/mpirun": folders["bindir"] / "orterun",
        "bin/orted": folders["bindir"] / "orted",
        **{place: file for place, file in components.items() if MPI_COMPONENT.fullmatch(file.name)},
        **files_in(folders["pkgdatadir"], "help-*.txt", "share/openmpi"),
    }


def libraries_of(files: Mapping[str, Path]) -> dict[str, Path]:
    libraries = {}
    for file in (file for place, file in files.items() if place.startswith(("bin/", "lib/"))):
        for name, path in dependencies(file).items():
            if NVIDIA_LIBRARY.match(name) or SYSTEM_LIBRARY.match(Path(name).name):
                continue
            if path is None:
                sys.exit(f"error: {file} needs {name}, which is not installed")
            libraries[f"lib/{name}"] = path.resolve()
    return libraries


def contents(root: Path, binaries: list[Path]) -> dict[str, Path]:
    """Maps each path in the bundle to its source file."""
    files = dict(zip(["bin/lockstep", f"bin/{MODULE}"], binaries, strict=False)) | open_mpi_files()
    files |= libraries_of(files)
    if pmix := files.get("lib/libpmix.so.2"):
        debian_prefix = pmix.parent / "pmix2"
        prefix = debian_prefix if debian_prefix.is_dir() else pmix.parents[1]
        components = files_in(prefix / "lib/pmix", "*.so", "lib/pmix")
        files |= components | libraries_of(components)
        files |= files_in(prefix / "share/pmix", "help-*.txt", "share/pmix")
    files |= files_in(root / "configs", "*.json", "configs") | files_in(root / "scripts", "*/*.py", "scripts")
    return files | {"scripts/gpu-check": root / "scripts/gpu-check", "LICENSE": root / "LICENSE"}


def pack(bundle: Path, files: Mapping[str, Path], commit: str) -> int:
    """Writes the archive and returns its size. Every host can unpack gzip, and at this level it takes seconds."""
    with tarfile.open(bundle, "w:gz", compresslevel=6, dereference=True) as archive:
        for place, file in files.items():
            archive.add(file, f"{TOP_FOLDER}/{place}")
        entry = tarfile.TarInfo(f"{TOP_FOLDER}/{COMMIT_FILE}")
        entry.size = len(commit)
        archive.addfile(entry, io.BytesIO(commit.encode()))
    return bundle.stat().st_size


def images_that_fit(room: int, scratch: Path) -> Path:
    """Fashion-MNIST, with as many training images as fit. Every image takes about the same number of bytes."""
    whole = sum(file.stat().st_size for file in data.FASHION_MNIST.iterdir())
    fitting = (data.TRAINING_IMAGES + data.TEST_IMAGES) * room // whole - data.TEST_IMAGES
    training = max(fitting // 1000 * 1000 - 1000, FEWEST_IMAGES)
    if training >= data.TRAINING_IMAGES:
        return data.FASHION_MNIST
    data.copy_first_images(data.FASHION_MNIST, scratch / "part", training, data.TEST_IMAGES)
    return scratch / "part"


def write(bundle: Path, root: Path, binaries: list[Path], commit: str, scratch: Path) -> None:
    if is_bundle(root):
        sys.exit("error: --bundle works in a checkout, and this is a bundle")
    if not data.FASHION_MNIST.exists() or not data.JARGON.exists():
        sys.exit("error: a bundle carries Debian's dataset-fashion-mnist and jargon-text; install them")
    bundle.parent.mkdir(parents=True, exist_ok=True)
    files = contents(root, binaries) | {data.place_in_bundle(data.JARGON): data.JARGON}
    images = images_that_fit(LARGEST_BYTES - pack(bundle, files, commit), scratch)
    size = pack(bundle, files | files_in(images, "*.gz", data.place_in_bundle(data.FASHION_MNIST)), commit)
    if size > LARGEST_BYTES:
        print(f"warning: to stay within {LARGEST_BYTES >> 20} MiB, pass --architectures 90", file=sys.stderr)
    print(
        f"{bundle}: {size / 2**20:.1f} MiB, with {data.count_images(images):,} training images. "
        f"Unpack it with tar -xf, and run {TOP_FOLDER}/scripts/gpu-check."
    )
