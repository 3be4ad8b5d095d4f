"""The translation example against PyTorch, and how a Reformer's time and memory grow."""

import json
import os
import statistics
import sys
import tempfile
import time
from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from programs import HERE, LOCKSTEP, ROOT, run_json, speed_up
from step_bench import Peer


def print_translation(precisions: list[str], options: Namespace) -> None:
    os.chdir(ROOT)
    config, threads = "configs/translate_de_en.json", str(options.cores)
    print("\nThe German-English example, whole. Lockstep's time includes training the vocabulary\n")
    print("| Precision | Seed | Lockstep's loss | PyTorch's loss | Lockstep | PyTorch |\n|---|---|---|---|---|---|")
    for precision in precisions:
        for seed in map(str, range(options.rounds)):
            with tempfile.TemporaryDirectory() as folder:
                flags = ["--device", "cpu", "--precision", precision, "--threads", threads, "--output", folder]
                command = [LOCKSTEP, "train", config, *flags, "--set", f"train.seed={seed}"]
                seconds, ours = timed_json(command)
                pieces = str(max(Path(folder).glob("checkpoints/*/tokenizer.model")))
                theirs = run_json(
                    [sys.executable, str(HERE / "torch_translation.py"), config, pieces, precision, threads, seed]
                )
            if ours["eval"]["tokens"] != theirs["tokens"]:
                sys.exit("error: the two were evaluated on different tokens")
            losses = f"{ours['eval']['loss']:.3f} | {theirs['loss']:.3f}"
            print(f"| {precision} | {seed} | {losses} | {seconds:.0f} s | {theirs['seconds']:.0f} s |", flush=True)


def timed_json(command: list[str]) -> tuple[float, dict[str, Any]]:
    began = time.perf_counter()
    result = run_json(command)
    return time.perf_counter() - began, result


def write_reformer(folder: str, tokens: int, layers: int = 6) -> str:
    """Writes a Reformer config that states every setting that transformers needs, and returns its path."""
    model = {
        **{"type": "reformer", "layers": layers, "heads": 4, "width": 256, "feed_forward": 1024, "context": tokens},
        **{"attention": ["local", "hashed"], "local_chunk": 64, "hashed_chunk": 64, "rounds": 2},
        **{"buckets": min(512, tokens // 32), "feed_forward_chunk": 2048, "axial_shape": [tokens // 128, 128]},
    }
    config = {
        "model": model,
        "data": {"type": "fake", "vocabulary": 256, "eval_samples": 0},
        "optimizer": {"type": "adamw", "learning_rate": 1e-3, "betas": [0.9, 0.95], "weight_decay": 0.1},
        "train": {"steps": 100, "batch_size": 1},
    }
    path = Path(folder) / f"reformer_{layers}_{tokens}.json"
    path.write_text(json.dumps(config))
    return str(path)


def print_reformer(precisions: list[str], options: Namespace) -> None:
    steps, threads = str(options.steps), str(options.cores)
    print("\nA Reformer of 6 layers and width 256, on one sequence\n")
    for precision in precisions:
        flags = ["--device", "cpu", "--precision", precision, "--threads", threads]
        with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
            plans = [run_json([LOCKSTEP, "plan", write_reformer(folder, 16384, n), "--json", *flags]) for n in (2, 12)]
            few, many = (plan["memory_bytes"]["activations"] / 2**20 for plan in plans)
            print(f"{precision}: activations of 16,384 tokens: {few:.0f} MiB with 2 layers, {many:.0f} MiB with 12")

            runs: dict[int, list[dict[str, Any]]] = {6528: [], 65536: [], 16384: []}
            alone = Namespace(device="cpu", ranks=1, cores=options.cores)
            peer, theirs = Peer(stack, write_reformer(folder, 16384), precision, "eager", alone), []
            for _ in range(options.rounds):
                for tokens, results in runs.items():
                    results.append(
                        run_json([LOCKSTEP, "bench", write_reformer(folder, tokens), "--steps", steps, *flags])
                    )
                theirs.append(peer.time(options.steps))

        for title, results in [*((f"{n:,} tokens", r) for n, r in runs.items()), ("transformers, 16,384", theirs)]:
            seconds = statistics.median(result["step_seconds"] for result in results)
            peak = max(result["peak_memory_bytes"] for result in results)
            print(f"{precision}: {title}: {seconds:.2f} s a step, at most {peak / 1e9:.2f} GB")
        short, long, middle, peer_rates = ([1 / run["step_seconds"] for run in r] for r in (*runs.values(), theirs))
        print(f"{precision}: 10.04 times the length takes {speed_up(short, long)} the time")
        print(f"{precision}: speed-up over transformers: {speed_up(middle, peer_rates)}", flush=True)
