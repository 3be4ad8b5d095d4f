"""scripts/slurm/train.sbatch, alone and under a Slurm of its own. Usage: slurm_test.py PROGRAM [Alone | UnderSlurm]"""

import json
import os
import re
import signal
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

# The daemons have a network and shared memory of their own. What they start ends with the namespace's first process,
# which ends when its input is closed.
NAMESPACES = ["unshare", "--net", "--uts", "--pid", "--mount-proc", "--kill-child"]
BOOT = """
hostname node
mount --bind hosts /etc/hosts
mount -t tmpfs none /dev/shm
ip link set lo up
ip link add wire type veth
ip address add 192.0.2.1/24 dev wire
slurmctld </dev/null
slurmd </dev/null
echo booted
exec cat
"""
ENDLESS_JOB = {
    "model": {"type": "resnet", "depth": 8},
    "data": {"type": "fake", "image_size": 6},
    "train": {"steps": 10**9, "batch_size": 4, "eval_every": 0},
    "output_dir": "run-${SLURM_ARRAY_TASK_ID}",
}


class Alone(unittest.TestCase):
    def test_the_last_task_of_an_array_saves_requeues_itself_alone_and_resumes(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        scontrol = Path(folder.name, "scontrol")
        scontrol.write_text('#!/bin/sh\necho scontrol "$@"\n')
        scontrol.chmod(0o755)
        Path(folder.name, "job.json").write_text(json.dumps(ENDLESS_JOB))
        environment = {**os.environ, "PATH": f"{folder.name}:{os.environ['PATH']}", "LOCKSTEP": str(PROGRAM)}
        environment |= {"SLURM_JOB_ID": "7", "SLURM_ARRAY_JOB_ID": "7", "SLURM_ARRAY_TASK_ID": "1"}
        environment |= {"SLURM_NTASKS": "1", "SLURM_JOB_NUM_NODES": "1"}
        for restarts in range(2):
            with subprocess.Popen(
                ["bash", SCRIPT, "job.json", "--fresh", "--device", "cpu", "--threads", "1"],
                cwd=folder.name,
                env={**environment, "SLURM_RESTART_COUNT": str(restarts)},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            ) as slot:
                log = ""
                while " loss " not in log and (line := slot.stdout.readline()):
                    log += line
                slot.send_signal(signal.SIGUSR1)
                log += slot.stdout.read()
            self.assertEqual(slot.returncode, 75, log)
            self.assertTrue(log.endswith("scontrol requeue 7_1\n"), log)
            self.assertEqual("resuming from step" in log, restarts > 0, log)

    def test_the_ranks_are_the_tasks_however_slurm_tells_of_them(self):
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
            "TMPDIR": str(self.folder),
        }
        self.node = subprocess.Popen(
            [*NAMESPACES, "sh", "-ec", BOOT],
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.addCleanup(self.node.communicate)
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
        (self.folder / "job.json").write_text(json.dumps(ENDLESS_JOB))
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
