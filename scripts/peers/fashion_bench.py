"""Times the whole Fashion-MNIST command, from launch to exit, against the same recipe in PyTorch."""

import json
import sys
import tempfile
from argparse import Namespace

from programs import HERE, LOCKSTEP, ROOT, run


def print_fashion(precisions: list[str], options: Namespace) -> None:
    config, threads = str(ROOT / "configs/fashion_mnist.json"), str(options.cores)
    print("\n| Fashion-MNIST | Precision | Time | Accuracy | Peak memory |\n|---|---|---|---|---|")
    for precision in precisions:
        ours = [LOCKSTEP, "train", config, "--ranks=1", "--device", options.device, "--precision", precision]
        theirs = [sys.executable, str(HERE / "torch_fashion.py"), config, options.device, precision]
        commands = {"Lockstep": [*ours, "--threads", threads, "--output"]}
        commands |= {f"PyTorch, {mode}": [*theirs, mode, threads] for mode in options.mode}
        for name, command in list(commands.items()) * options.rounds:
            with tempfile.TemporaryDirectory() as folder:
                done = run(["time", "--format", "%e %M", *command, folder])
            seconds, kibibytes = map(float, done.stderr.split()[-2:])
            accuracy = json.loads(done.stdout)["eval"]["accuracy"]
            print(
                f"| {name} | {precision} | {seconds:.0f} s | {accuracy:.2%} | {kibibytes / 1024:.0f} MiB |", flush=True
            )
