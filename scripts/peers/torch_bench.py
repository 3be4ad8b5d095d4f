"""One rank of PyTorch's training step for a config with fake data.

For each number on standard input it takes that many steps, and prints the fields of `lockstep bench` that compare. It
stays between turns, as compiling takes minutes.
"""

import argparse
import json
import re
import statistics
import sys
import time
from pathlib import Path

import torch
from torch import Tensor, nn

from models import Config, VitForSpeed, apply_gradients, loss_of, make_model, make_optimizer, read_config


def pad_vocabulary(config: Config) -> None:
    """Pads the vocabulary to a multiple of 64 for speed, as Lockstep does."""
    if "vocabulary" in config["data"]:
        config["data"]["vocabulary"] += -config["data"]["vocabulary"] % 64


def random_batch(config: Config) -> tuple[Tensor, Tensor]:
    rows, data = config["train"]["batch_size"], config["data"]
    if "vocabulary" in data:
        shape = (rows, config["model"]["context"])
        return torch.randint(data["vocabulary"], shape), torch.randint(data["vocabulary"], shape)
    images = torch.randint(256, (rows, data["image_size"], data["image_size"], 3), dtype=torch.uint8)
    return images, torch.randint(data["classes"], (rows,))


def model_of(config: Config) -> nn.Module:
    if config["model"]["type"] == "vit":
        return VitForSpeed(config["model"], config["data"])
    if config["model"]["type"] in ("llama", "qwen2"):
        from llama import LlamaForSpeed  # Only here, since transformers adds to the peak memory.

        return LlamaForSpeed(config["model"], config["data"]["vocabulary"])
    if config["model"]["type"] != "reformer":
        return make_model(config)
    from reformer import Reformer  # Only here, since transformers adds to the peak memory.

    return Reformer(config["model"], config["data"]["vocabulary"], own_rotations=True)


def shard(model: nn.Module, options: argparse.Namespace) -> None:
    """Applies FSDP to each block, and then to the rest. As in Lockstep, the gradients are summed in f32."""
    from torch.distributed import device_mesh, fsdp  # Only here, since they add to the peak memory.

    mesh = device_mesh.init_device_mesh(options.device, (options.ranks,))
    policy = fsdp.MixedPrecisionPolicy(torch.bfloat16 if options.precision == "bf16" else None, torch.float32)
    blocks = [block for part in model.modules() if isinstance(part, nn.ModuleList) for block in part]
    for part in [*blocks, model]:
        fsdp.fully_shard(part, mesh=mesh, mp_policy=policy)


def peak_memory_bytes() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path)
    parser.add_argument("--device", choices=["cpu", "cuda"], required=True)
    parser.add_argument("--precision", choices=["f32", "bf16"], required=True)
    parser.add_argument("--mode", choices=["eager", "compiled", "fsdp"], required=True)
    for number in ("--threads", "--rank", "--ranks"):
        parser.add_argument(number, type=int, required=True)
    parser.add_argument("--meet", help="a file through which the ranks find each other", required=True)
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    torch.set_num_threads(options.threads)
    torch.set_flush_denormal(True)
    on_card = options.device == "cuda"
    if on_card:
        torch.cuda.set_device(options.rank)
        torch.backends.cudnn.benchmark = True
        torch.backends.cudnn.allow_tf32 = False
    config = read_config(options.config)
    pad_vocabulary(config)
    config["train"]["batch_size"] //= options.ranks
    model = model_of(config).to(options.device)
    if options.ranks > 1:
        backend = "nccl" if on_card else "gloo"
        torch.distributed.init_process_group(
            backend, f"file://{options.meet}", rank=options.rank, world_size=options.ranks
        )
        if options.mode == "fsdp":
            shard(model, options)
        else:
            model = nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
    optimizer = make_optimizer(model, config["optimizer"])
    compute_loss = torch.compile(loss_of, dynamic=False) if options.mode == "compiled" else loss_of

    def timed_step() -> float:
        inputs, labels = (part.to(options.device) for part in random_batch(config))
        start = time.perf_counter()
        torch.autograd.backward(compute_loss(model, config, (inputs, labels), options.precision == "bf16"))
        apply_gradients(model, optimizer, config)
        if on_card:
            torch.cuda.synchronize()
        return time.perf_counter() - start

    for line in sys.stdin:
        Path("/proc/self/clear_refs").write_text("5")  # Resets the peak, so that the compiler's does not count.
        median = statistics.median(timed_step() for _ in range(int(line)))
        peak = torch.cuda.max_memory_reserved() if on_card else peak_memory_bytes()
        if on_card:
            torch.cuda.empty_cache()  # Frees GPU memory for the program that is timed next.
            torch.cuda.reset_peak_memory_stats()
        print(json.dumps({"step_seconds": median, "peak_memory_bytes": peak}), flush=True)


if __name__ == "__main__":
    main()
