"""Trains the recipe of a config for Fashion-MNIST in PyTorch, and prints its accuracy.

Usage: torch_fashion.py CONFIG DEVICE f32|bf16 eager|compiled THREADS OUTPUT
"""

import gzip
import json
import math
import sys
from pathlib import Path

import torch
from torch import Tensor

from models import ResNet, apply_gradients, channels_last, loss_of, make_optimizer, read_config

SIDE = 28


def read_split(folder: Path, split: str, device: str) -> tuple[Tensor, Tensor]:
    def read(name: str, header_bytes: int) -> Tensor:
        content = bytearray(gzip.decompress((folder / f"{split}-{name}-ubyte.gz").read_bytes()))
        return torch.frombuffer(content, dtype=torch.uint8, offset=header_bytes).to(device)

    return read("images-idx3", 16).view(-1, SIDE, SIDE, 1), read("labels-idx1", 8).long()


def main(path: str, device: str, precision: str, mode: str, threads: str, output: str) -> None:
    torch.set_num_threads(int(threads))
    torch.set_flush_denormal(True)
    torch.manual_seed(0)
    config, bf16 = read_config(Path(path)), precision == "bf16"
    train, warmup = config["train"], config["schedule"]["warmup_steps"]
    (images, labels), held_out = (read_split(Path(config["data"]["path"]), part, device) for part in ("train", "t10k"))
    model = channels_last(ResNet(config["model"]["depth"], 10, image_channels=1)).to(device)
    optimizer = make_optimizer(model, config["optimizer"])
    compute_loss = torch.compile(loss_of, dynamic=False) if mode == "compiled" else loss_of

    def evaluate() -> float:
        model.eval()
        with torch.no_grad(), torch.autocast(device, torch.bfloat16, enabled=bf16):
            answers = torch.cat([model(part).argmax(1) for part in held_out[0].split(train["batch_size"])])
        model.train()
        return float((answers == held_out[1]).float().mean())

    steps = math.ceil(train["epochs"] * len(images) / train["batch_size"])
    order = torch.cat([torch.randperm(len(images)) for _ in range(train["epochs"] + 1)])
    for step, rows in enumerate(order.split(train["batch_size"])[:steps], 1):
        share = step / warmup if step <= warmup else (1 + math.cos(math.pi * (step - warmup) / (steps - warmup))) / 2
        for group in optimizer.param_groups:
            group["lr"] = config["optimizer"]["learning_rate"] * share
        torch.autograd.backward(compute_loss(model, config, (images[rows], labels[rows]), bf16))
        apply_gradients(model, optimizer, config)
        if step % train["eval_every"] == 0 or step == steps:
            accuracy = evaluate()
    torch.save([model.state_dict(), optimizer.state_dict()], Path(output) / "last.pt")
    print(json.dumps({"eval": {"accuracy": accuracy}}))


if __name__ == "__main__":
    main(*sys.argv[1:])
