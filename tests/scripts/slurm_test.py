"""scripts/slurm/train.sbatch, under a Slurm of its own where one is installed. Usage: slurm_test.py PROGRAM"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SCRIPT = ROOT / "scripts/slurm/train.sbatch"
PROGRAM = Path(sys.argv.pop(1)).resolve()

CONFIGURATION = """
ClusterName=test
SlurmctldHost=node(127.0.0.1)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
MpiDefault=none
ProctrackType=proctrack/pgid
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd.log
NodeName=node NodeAddr=127.0.0.1 CPUs=4
PartitionName=all Nodes=node Default=YES
"""

# The daemons have a network of their own, and all that they start ends with the namespace's first process.
NAMESPACES = ["unshare", "--net", "--uts", "--pid", "--mount-proc", "--kill-child"]
BOOT = """
hostname node
mount --bind hosts /etc/hosts
ip link set lo up
ip link add wire type veth
ip address add 192.0.2.1/24 dev wire
slurmctld
slurmd
echo booted
exec sleep 250
"""


class Ranks(unittest.TestCase):
    def test_they_are_the_tasks_however_slurm_tells_of_them(self):
        for variables, ranks in [
            ({"SLURM_NTASKS": "6", "SLURM_TASKS_PER_NODE": "4(x2)"}, 6),
            ({"SLURM_TASKS_PER_NODE": "8(x2)"}, 16),
            ({"SLURM_TASKS_PER_NODE": "2(x10),1,3"}, 24),
            ({"SLURM_TASKS_PER_NODE": "4(x2)", "SLURM_JOB_CPUS_PER_NODE": "4(x2)", "SLURM_NTASKS_PER_NODE": "4"}, 8),
            ({"SLURM_TASKS_PER_NODE": "64(x2)", "SLURM_JOB_CPUS_PER_NODE": "64(x2)"}, 2),  # sbatch --exclusive
            ({}, 2),
        ]:
            environment = {"PATH": os.environ["PATH"], "LOCKSTEP": "echo", "SLURM_JOB_NUM_NODES": "2", **variables}
            done = subprocess.run(
                ["bash", SCRIPT, "a.json"], env=environment, capture_output=True, text=True, check=True
            )
            self.assertEqual(done.stdout, f"train a.json --ranks {ranks}\n")


class UnderSlurm(unittest.TestCase):
    def setUp(self):
        if not all(map(shutil.which, ["slurmctld", "slurmd", "sbatch", "ip"])):
            self.skipTest("it needs Debian's slurmctld, slurmd and slurm-client")
        if subprocess.run([*NAMESPACES, "ip", "link", "add", "type", "veth"], capture_output=True).returncode != 0:
            self.skipTest("namespaces cannot be made here")
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        (self.folder / "hosts").write_text("127.0.0.1 localhost node\n")
        (self.folder / "slurm.conf").write_text(CONFIGURATION.format(folder=self.folder))
        (self.folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        self.environment = {
            **{name: value for name, value in os.environ.items() if not name.startswith(("SLURM", "SBATCH"))},
            "SLURM_CONF": str(self.folder / "slurm.conf"),
            "LOCKSTEP": str(PROGRAM),
            "OMP_WAIT_POLICY": "passive",
        }
        self.node = subprocess.Popen(
            [*NAMESPACES, "sh", "-ec", BOOT], cwd=self.folder, env=self.environment, stdout=subprocess.PIPE, text=True
        )
        self.addCleanup(self.node.wait)
        self.addCleanup(self.node.stdout.close)
        self.addCleanup(self.node.kill)
        self.assertEqual(self.node.stdout.readline(), "booted\n")

    def slurm(self, *command):
        inside = ["nsenter", "--target", str(self.node.pid), "--net", "--uts", "--mount", f"--wd={self.folder}"]
        return subprocess.run(
            [*inside, *command], env=self.environment, stdout=subprocess.PIPE, text=True, check=True
        ).stdout

    def state(self, job):
        shown = self.slurm("scontrol", "show", "job", job)
        return re.search(r"JobState=(\w+)", shown)[1], int(re.search(r"Restarts=(\d+)", shown)[1])

    def log(self, job):
        file = self.folder / f"slurm-{job}.out"
        return file.read_text() if file.exists() else ""

    def wait_until(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            logs = [file.read_text() for file in [*self.folder.glob("*.log"), *self.folder.glob("*.out")]]
            self.assertLess(time.monotonic(), deadline, "".join(logs))
            time.sleep(0.1)

    def test_the_last_task_of_an_array_requeues_itself_alone_and_resumes(self):
        config = {
            "model": {"type": "resnet", "depth": 8},
            "data": {"type": "fake", "image_size": 6},
            "train": {"steps": 10**9, "batch_size": 4, "eval_every": 0},
            "output_dir": "run-${SLURM_ARRAY_TASK_ID}",
        }
        (self.folder / "job.json").write_text(json.dumps(config))
        flags = ["--parsable", "--array", "0-1", "--ntasks-per-node", "2"]
        array = self.slurm("sbatch", *flags, SCRIPT, "job.json", "--device", "cpu", "--threads", "1").strip()
        first, last = f"{array}_0", f"{array}_1"
        self.wait_until(lambda: " loss " in self.log(first) and " loss " in self.log(last))
        self.assertIn("2 ranks", self.log(last))

        self.slurm("scancel", "--batch", "--signal", "USR1", last)
        self.wait_until(lambda: self.state(last) == ("PENDING", 1))
        self.assertEqual(self.state(first), ("RUNNING", 0))
        time.sleep(2)  # slurmd drops a launch within the second in which it killed that job.
        self.slurm("scontrol", "update", f"JobId={last}", "StartTime=now")
        self.wait_until(lambda: "resuming from step" in self.log(last))


if __name__ == "__main__":
    unittest.main()
