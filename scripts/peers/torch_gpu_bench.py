"""Times PyTorch's training step on a card, compiled and then eager, and prints a line of JSON for each.

Under torchrun, the model is sharded by FSDP, and each block is compiled by itself, as torchtitan does.
"""

import argparse
import contextlib
import functools
import gc
import json
import math
import os
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch._dynamo
import torch._functorch.config
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from models import Config, apply_gradients, loss_of, make_optimizer, read_config
from torch_bench import model_of, pad_vocabulary, peak_memory_bytes, random_batch, shard

UNTIMED_STEPS = 5
ATTENTION = {"flash": SDPBackend.FLASH_ATTENTION, "cudnn": SDPBackend.CUDNN_ATTENTION}

LossFunction = Callable[[nn.Module, Config, tuple[Tensor, Tensor], bool], Tensor]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path)
    parser.add_argument("--set", action="append", default=[], metavar="SECTION.KEY=JSON")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--precision", choices=["bf16", "f32"], default="bf16")
    parser.add_argument("--attention", choices=["auto", *ATTENTION], default="auto")
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--wait", action="store_true", help='once compiled, print "ready" and wait for input to end')
    parser.set_defaults(ranks=int(os.environ.get("WORLD_SIZE", 1)), rank=int(os.environ.get("LOCAL_RANK", 0)))
    return parser.parse_args()


def load_config(options: argparse.Namespace) -> Config:
    config = read_config(options.config)
    for setting in options.set:
        name, value = setting.split("=", 1)
        section, key = name.split(".")
        config[section][key] = json.loads(value)
    pad_vocabulary(config)
    config["train"]["batch_size"] //= options.ranks
    return config


def compiled_loss(before_first_run: Callable[[], None]) -> LossFunction:
    """torch.compile's default, with a pause between compiling and running.

    The first run allocates the activations and tunes Triton's and cuDNN's kernels by timing them, so it needs the card
    to itself. Compiling does not.
    """
    if hasattr(torch._functorch.config, "force_non_lazy_backward_lowering"):
        torch._functorch.config.force_non_lazy_backward_lowering = True

    def inductor_then_pause(graph: torch.fx.GraphModule, inputs: list[Tensor]) -> object:
        compiled = torch._dynamo.lookup_backend("inductor")(graph, inputs)
        before_first_run()
        return compiled

    function: LossFunction = torch.compile(loss_of, backend=inductor_then_pause, fullgraph=True, dynamic=False)
    return function


def measure(
    loss_function: LossFunction, compiles_blocks: bool, config: Config, options: argparse.Namespace
) -> dict[str, Any]:
    on_card = options.device == "cuda"
    with torch.device(options.device):
        model = model_of(config)
    for block in model.get_submodule("peer.model.layers").children() if compiles_blocks else []:
        block.compile()
    if options.ranks > 1:
        shard(model, options)
    optimizer = make_optimizer(model, config["optimizer"])
    batches = [(x.to(options.device), y.to(options.device)) for x, y in (random_batch(config) for _ in range(4))]

    def train(steps: int) -> float:
        """Waits for the card only at the end, by reading the last loss."""
        for step in range(steps):
            loss = loss_function(model, config, batches[step % len(batches)], options.precision == "bf16")
            torch.autograd.backward(loss)
            apply_gradients(model, optimizer, config)
        return float(loss.detach())

    train(UNTIMED_STEPS)
    if on_card:
        torch.cuda.synchronize()
        torch.cuda.reset_peak_memory_stats()  # Tuning takes memory that training does not.
    start = time.perf_counter()
    loss = train(options.steps)
    step_seconds = (time.perf_counter() - start) / options.steps
    if not math.isfinite(loss):
        raise FloatingPointError(f"the loss is {loss}")

    rate = options.ranks * config["train"]["batch_size"] / step_seconds
    return {
        "step_seconds": step_seconds,
        "samples_per_second": rate,
        **({"tokens_per_second": rate * config["model"]["context"]} if "context" in config["model"] else {}),
        "peak_memory_bytes": torch.cuda.max_memory_allocated() if on_card else peak_memory_bytes(),
        "loss": loss,
    }


def main() -> None:
    options = parse_options()
    config = load_config(options)
    if options.device == "cuda":
        torch.cuda.set_device(options.rank)
    if options.ranks > 1:
        torch.distributed.init_process_group("nccl" if options.device == "cuda" else "gloo")
    torch.backends.cudnn.benchmark = True
    torch.set_float32_matmul_precision("high" if options.precision == "bf16" else "highest")

    @functools.cache
    def wait_for_turn() -> None:
        if options.wait:
            print("ready", flush=True)
            sys.stdin.read()

    for mode in ("compiled", "eager"):
        try:
            by_block = mode == "compiled" and options.ranks > 1
            loss_function = compiled_loss(wait_for_turn) if mode == "compiled" and not by_block else loss_of
            backend = ATTENTION.get(options.attention)
            with contextlib.nullcontext() if backend is None else sdpa_kernel(backend):
                result = measure(loss_function, by_block, config, options)
        except Exception as error:  # The other mode may still work.
            traceback.print_exc()
            result = {"error": f"{type(error).__name__}: {error}".splitlines()[0]}
        line = {"mode": mode, "attention": options.attention, "version": torch.__version__, **result}
        if options.rank == 0:
            print(json.dumps(line), flush=True)
        gc.collect()
        torch.cuda.empty_cache()
        wait_for_turn()


if __name__ == "__main__":
    main()
