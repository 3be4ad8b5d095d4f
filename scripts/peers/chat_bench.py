"""Benchmarks LoRA on long-tailed conversations against TRL with PEFT, for one epoch in f32."""

import json
import statistics
import sys
import tempfile
from argparse import Namespace
from pathlib import Path

from programs import HERE, LOCKSTEP, ROOT, run, run_json, speed_up

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
MODEL = ROOT / "build" / "models" / NAME
CONVERSATIONS = 32
BATCH_SIZE = 16
# TRL's micro-batches: one conversation needs no padding, and more are grouped by length.
MICRO_BATCH_SIZES = (1, 4)


def train_with_lockstep(file: Path, threads: int) -> tuple[float, int]:
    """Returns the seconds of the steps, and the peak bytes."""
    config = {
        "model": {"pretrained": str(MODEL), "lora": {"rank": 16}},
        "data": {"type": "chat", "train": str(file), "eval_fraction": 0},
        "train": {"epochs": 1, "batch_size": BATCH_SIZE, "log_every": 1, "precision": "f32"},
    }
    job, folder = file.with_name("job.json"), file.with_name("run")
    job.write_text(json.dumps(config))
    train = [LOCKSTEP, "train", str(job), "--output", str(folder), "--fresh", "--device=cpu", f"--threads={threads}"]
    kibibytes = run(["time", "--format", "%M", *train]).stderr.split()[-1]
    records = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
    return sum(BATCH_SIZE / record["samples_per_second"] for record in records), 1024 * int(kibibytes)


def print_chat(options: Namespace) -> None:
    run([str(ROOT / "scripts" / "fetch-model"), NAME, str(MODEL)])
    lines = (ROOT / "data/jargon/all.jsonl").read_text().splitlines(keepends=True)
    ours, theirs = [], []
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "chat.jsonl")
        file.write_text("".join(lines[:: len(lines) // CONVERSATIONS][:CONVERSATIONS]))
        peer = [sys.executable, str(HERE / "torch_chat_bench.py"), str(MODEL), str(file), str(options.cores)]
        for _ in range(options.rounds):
            ours.append(train_with_lockstep(file, options.cores))
            theirs.append([run_json([*peer, str(BATCH_SIZE), str(size)]) for size in MICRO_BATCH_SIZES])

    tokens = theirs[0][0]["tokens"]
    our_rates, our_peak = [tokens / seconds for seconds, _ in ours], max(peak for _, peak in ours)
    print(f"\nLoRA on {CONVERSATIONS} conversations with {tokens:,} real tokens\n")
    print("| Trainer | Real tokens a second | Peak memory | Lockstep's speed-up | Its memory |\n" + "|---" * 5 + "|")
    print(f"| Lockstep | {statistics.median(our_rates):.0f} | {our_peak / 2**30:.2f} GiB | | |")
    for size, results in zip(MICRO_BATCH_SIZES, zip(*theirs, strict=True), strict=True):
        rates, peak = [tokens / each["seconds"] for each in results], max(each["peak_bytes"] for each in results)
        figures = f"{statistics.median(rates):.0f} | {peak / 2**30:.2f} GiB | {speed_up(our_rates, rates)}"
        print(f"| TRL, micro-batches of {size} | {figures} | {our_peak / peak:.2f} x |", flush=True)
