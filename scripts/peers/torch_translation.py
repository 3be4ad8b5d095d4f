"""Trains a seq2seq config's recipe in PyTorch, and prints its held-out loss and the seconds that it took.

Usage: torch_translation.py CONFIG TOKENIZER f32|bf16 THREADS SEED
"""

import json
import random
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import torch
from sentencepiece import SentencePieceProcessor
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from models import apply_gradients, make_optimizer, read_config
from seq2seq import Seq2Seq

Pair = list[Tensor]
WINDOW_BATCHES = 64


def read_pairs(path: str, pieces: SentencePieceProcessor, context: int) -> list[Pair]:
    lines = Path(path).read_text().rstrip("\n").split("\n")
    pairs = [[torch.tensor(pieces.encode(side, add_eos=True)) for side in line.split("\t")] for line in lines]
    return [pair for pair in pairs if max(map(len, pair)) <= context]


def by_length(pairs: list[Pair], size: int) -> list[list[Pair]]:
    pairs = sorted(pairs, key=lambda pair: max(map(len, pair)))
    return [pairs[first : first + size] for first in range(0, len(pairs), size)]


def endless_batches(pairs: list[Pair], size: int) -> Iterator[list[Pair]]:
    """Yields batches from shuffled epochs, sorting each window of batches by length as Lockstep does."""
    stream: list[Pair] = []
    while True:
        while len(stream) < WINDOW_BATCHES * size:
            stream += random.sample(pairs, len(pairs))
        yield from random.sample(by_length(stream[: WINDOW_BATCHES * size], size), WINDOW_BATCHES)
        del stream[: WINDOW_BATCHES * size]


def loss_of(model: Seq2Seq, batch: list[Pair], start: int, smoothing: float, bf16: bool) -> Tensor:
    """Each side is padded to its longest sentence, and no further."""
    source, labels = (pad_sequence(list(side), batch_first=True, padding_value=-1) for side in zip(*batch, strict=True))
    with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
        logits = model.logits(source, functional.pad(labels[:, :-1], (1, 0), value=start))
        return functional.cross_entropy(
            logits.flatten(0, 1), labels.flatten(), ignore_index=-1, label_smoothing=smoothing
        )


def main(path: str, tokenizer: str, precision: str, threads: str, seed: str) -> None:
    began = time.perf_counter()
    torch.set_num_threads(int(threads))
    torch.set_flush_denormal(True)
    torch.manual_seed(int(seed))
    random.seed(int(seed))
    config, pieces, bf16 = read_config(Path(path)), SentencePieceProcessor(tokenizer), precision == "bf16"
    train, warmup = config["train"], config["schedule"]["warmup_steps"]
    pairs, held_out = (read_pairs(config["data"][key], pieces, config["model"]["context"]) for key in ("train", "eval"))

    model = Seq2Seq(config["model"], len(pieces))
    optimizer = make_optimizer(model, config["optimizer"])
    for step, batch in zip(range(1, train["steps"] + 1), endless_batches(pairs, train["batch_size"]), strict=False):
        share = min(step / warmup, (train["steps"] - step + 1) / (train["steps"] - warmup))
        for group in optimizer.param_groups:
            group["lr"] = config["optimizer"]["learning_rate"] * share
        torch.autograd.backward(loss_of(model, batch, pieces.eos_id(), train["label_smoothing"], bf16))
        apply_gradients(model, optimizer, config)

    model.eval().requires_grad_(False)
    batches = by_length(held_out, train["batch_size"])
    tokens = [sum(len(target) for _, target in batch) for batch in batches]
    losses = [float(loss_of(model, batch, pieces.eos_id(), 0, bf16)) for batch in batches]
    loss = sum(mean * count for mean, count in zip(losses, tokens, strict=True)) / sum(tokens)
    print(json.dumps({"loss": loss, "tokens": sum(tokens), "seconds": time.perf_counter() - began}))


if __name__ == "__main__":
    main(*sys.argv[1:])
