"""Benchmarks generation against transformers, tokenization against the tokenizers library, and its scaling."""

import gzip
import json
import re
import statistics
import sys
import tempfile
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from mixed_text import mixed_text
from programs import HERE, LOCKSTEP, ROOT, run, run_json, run_measured, speed_up

GPT2 = str(ROOT / "build" / "models" / "openai-community" / "gpt2")
JARGON = Path("/usr/share/doc/jargon-text/jargon.txt.gz")
NEW_TOKENS = 64
# Each case gives the length in words of each prompt, and the number of beams.
GENERATIONS: dict[str, tuple[Sequence[int], int]] = {
    "1 prompt of 8 words": ([8], 1),
    "1 prompt of 400 words": ([400], 1),
    "8 prompts of 8 to 36 words": (range(8, 40, 4), 1),
    "1 prompt of 8 words, 4 beams": ([8], 4),
}


def jargon() -> str:
    return gzip.decompress(JARGON.read_bytes()).decode()


def fetch_gpt2() -> None:
    run([str(ROOT / "scripts" / "fetch-model"), "openai-community/gpt2", GPT2])


def peer(*arguments: object) -> list[str]:
    return [sys.executable, str(HERE / "torch_text_bench.py"), *map(str, arguments)]


def our_generation_rate(model: str, prompts: str, beams: int, precision: str, threads: int) -> float:
    flags = ["--max-tokens", NEW_TOKENS, "--beams", beams, "--precision", precision, "--threads", threads]
    log = run([LOCKSTEP, "generate", model, "--input", prompts, "--device", "cpu", *map(str, flags)]).stderr
    tokens, seconds = re.findall(r"([\d,]+) new tokens in ([\d.]+) s", log)[0]
    return int(tokens.replace(",", "")) / float(seconds)


def print_generation_rates(precisions: list[str], options: Namespace) -> None:
    fetch_gpt2()
    words = jargon().split()[50_000:]
    print(f"\nGPT-2 124M, {NEW_TOKENS} new tokens for each prompt, in tokens a second\n")
    print("| Work | Precision | Lockstep | transformers | Speed-up |\n|---|---|---|---|---|")
    for title, (lengths, beams) in GENERATIONS.items():
        with tempfile.NamedTemporaryFile("w") as prompts:
            prompts.writelines(" ".join(words[9 * length : 10 * length]) + "\n" for length in lengths)
            prompts.flush()
            for precision in precisions:
                command = peer("generate", GPT2, prompts.name, NEW_TOKENS, beams, precision, options.cores)
                ours, theirs = [], []
                for _ in range(options.rounds):
                    ours.append(our_generation_rate(GPT2, prompts.name, beams, precision, options.cores))
                    theirs.append(run_json(command)["tokens_per_second"])
                rates = f"{statistics.median(ours):.0f} | {statistics.median(theirs):.0f}"
                print(f"| {title} | {precision} | {rates} | {speed_up(ours, theirs)} |", flush=True)


def write_documents(path: Path, text: str, copies: int = 1) -> Path:
    lines = [json.dumps({"text": text[at : at + 4000]}, ensure_ascii=False) + "\n" for at in range(0, len(text), 4000)]
    with path.open("w") as file:
        for _ in range(copies):
            file.writelines(lines)
    return path


def tokenizing_command(corpus: Path, threads: int) -> list[str]:
    output = str(corpus.with_name("tokens.bin"))
    flags = ["--output", output, "--threads", str(threads), "--shard-tokens", "2000000000"]
    return [LOCKSTEP, "tokenize", str(corpus), "--tokenizer", GPT2, *flags]


def print_tokenizing_rates(options: Namespace) -> None:
    fetch_gpt2()
    with tempfile.TemporaryDirectory() as scratch:
        corpus = Path(scratch) / "corpus.jsonl"
        print("\nGPT-2's tokenizer on documents of 4,000 characters, in MB a second\n")
        print("| Text | Lockstep | tokenizers | Speed-up |\n|---|---|---|---|")
        for title, text, copies in (("English", jargon(), 12), ("Mixed scripts", mixed_text(20_000_000, seed=0), 1)):
            write_documents(corpus, text, copies)
            ours, theirs = [], []
            for _ in range(options.rounds):
                our = run_json(tokenizing_command(corpus, options.cores))
                their = run_json(peer("tokenize", GPT2, corpus, options.cores))
                if our["tokens"] - (our["documents"] - 1) != their["tokens"]:
                    sys.exit(f"error: the two made different tokens of the {title} text")
                ours.append(our["bytes"] / 1e6 / our["wall_time"])
                theirs.append(our["bytes"] / 1e6 / their["seconds"])
            rates = f"{statistics.median(ours):.1f} | {statistics.median(theirs):.1f}"
            print(f"| {title}, {our['bytes'] / 1e6:.0f} MB | {rates} | {speed_up(ours, theirs)} |", flush=True)

        print("\n| Mixed scripts | Time | Peak memory |\n|---|---|---|")
        for copies in (1, 10):
            command = tokenizing_command(write_documents(corpus, text, copies), options.cores)
            seconds, peaks = zip(*(run_measured(command) for _ in range(options.rounds)), strict=True)
            print(f"| {20 * copies} MB | {statistics.median(seconds):.2f} s | {max(peaks) / 1e6:.0f} MB |", flush=True)
