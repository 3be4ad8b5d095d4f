"""Benchmarks many ranks on one machine, and two hosts on a slow link (network namespaces, which need root)."""

import subprocess
import sys
import tempfile
from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path

from programs import LOCKSTEP, ROOT, run, run_json

BITS_A_SECOND = 1e9
ADDRESSES = {"alpha": "192.0.2.1", "beta": "192.0.2.2"}
BOOT = """hostname $0; mount --bind hosts /etc/hosts; mount -t tmpfs $0 /dev/shm; ip link set lo up
echo $$ >$0.id; echo booted; exec sleep 3600"""


def print_many_ranks(ranks: int = 32) -> None:
    job = [LOCKSTEP, "train", str(ROOT / "configs/smoke_transformer.json"), "--device=cpu", "--threads=1"]
    job += [f"--set=train.{key}" for key in ("reproducible=true", "micro_batch_size=1", "batch_size=40", "steps=10")]
    weights = []
    for count in (1, ranks):
        with tempfile.TemporaryDirectory() as folder:
            run([*job, f"--ranks={count}", "--output", folder])
            weights.append(max(Path(folder).glob("checkpoints/*/model.safetensors")).read_bytes())
    if weights[0] != weights[1]:
        sys.exit(f"error: {ranks} ranks end with other weights than one")
    print(f"\n{ranks} ranks end with the same bytes as one", flush=True)


def link_hosts(stack: ExitStack) -> list[str]:
    """Creates two simulated hosts on a slow link, and returns the command prefix that runs a program on the first."""
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    (folder / "hosts").write_text("127.0.0.1 localhost\n" + "".join(f"{ip} {name}\n" for name, ip in ADDRESSES.items()))
    spaces, ids = ["--net", "--uts", "--mount"], {}
    for name in ADDRESSES:
        holder = subprocess.Popen(["unshare", *spaces, "sh", "-ec", BOOT, name], cwd=folder, stdout=subprocess.PIPE)
        stack.enter_context(holder)
        stack.callback(holder.kill)
        if not holder.stdout or not holder.stdout.readline():
            sys.exit("error: network namespaces cannot be made here; run this as root")
        ids[name] = str(holder.pid)
    on = {name: ["nsenter", "--target", ids[name], *spaces] for name in ADDRESSES}
    run([*on["alpha"], "ip", "link", "add", "wire", "type", "veth", "peer", "name", "wire", "netns", ids["beta"]])
    for name, address in ADDRESSES.items():
        limit = f"tc qdisc add dev wire root tbf rate {BITS_A_SECOND:.0f}bit burst 256kb latency 50ms"
        run([*on[name], "sh", "-ec", f"ip address add {address}/24 dev wire; ip link set wire up; {limit}"])
    agent = ROOT / "tests/e2e/on_host.sh"
    settings = [f"HOSTS_FOLDER={folder}", f"OMPI_MCA_plm_rsh_agent={agent}", f"PRTE_MCA_plm_ssh_agent={agent}"]
    return [*on["alpha"], "env", "TMPDIR=/dev/shm", *settings]


def print_overlap(options: Namespace) -> None:
    job = [LOCKSTEP, "bench", str(ROOT / "configs/resnet50_fake.json"), "--device=cpu", "--ranks=2"]
    job += [f"--threads={max(1, options.cores // 2)}", f"--steps={options.steps}"]
    with ExitStack() as stack:
        on_alpha = link_hosts(stack)
        trace = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "trace.json"
        for _ in range(options.rounds):
            near = run_json(job)["step_seconds"]
            far = run_json([*on_alpha, *job, "--hosts", ",".join(ADDRESSES), "--profile", "--trace", str(trace)])
            on_the_wire = 32 * far["extras"]["parameters"] / BITS_A_SECOND
            waited = sum(op["seconds"] for op in far["extras"]["profile"] if op["op"] == "all_reduce_wait")
            print(
                f"ResNet-50's gradients take {on_the_wire:.2f} s on the link. Rank 0 waits {waited:.3f} s for them, so "
                f"{1 - waited / on_the_wire:.0%} is hidden. A step takes {far['step_seconds']:.2f} s, and {near:.2f} s "
                "on one host",
                flush=True,
            )
