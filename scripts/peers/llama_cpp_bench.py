"""Benchmarks `generate` for one prompt against llama.cpp, on the same weights, precision and cores."""

import json
import shutil
import statistics
import sys
import tempfile
from argparse import Namespace
from pathlib import Path

import gguf
from safetensors.torch import load_file

from programs import ROOT, run, speed_up
from text_bench import NEW_TOKENS, our_generation_rate

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
MODEL = ROOT / "build/models" / NAME


def write_gguf(path: Path, precision: str) -> None:
    """Only the speed is compared, so the file has no tokenizer, and the heads keep transformers' order of elements."""
    config = json.loads((MODEL / "config.json").read_text())
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("no_vocab")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in load_file(MODEL / "model.safetensors").items():
        kind = gguf.GGMLQuantizationType["BF16" if precision == "bf16" and tensor.dim() == 2 else "F32"]
        values = gguf.quantize(tensor.float().numpy(), kind)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), values, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def print_against_llama_cpp(options: Namespace) -> None:
    program = shutil.which("llama-bench")
    if program is None:
        sys.exit("error: llama-bench is not on PATH; conda-forge's package llama.cpp has it")
    run([str(ROOT / "scripts/fetch-model"), NAME, str(MODEL)])
    print(f"\n{NAME}, {NEW_TOKENS} new tokens for one short prompt, in tokens a second\n")
    print("| Precision | Lockstep | llama.cpp | Speed-up |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        prompt, weights = Path(scratch, "prompt.txt"), Path(scratch, "model.gguf")
        prompt.write_text("Once upon a time\n")
        for precision in ("f32", "bf16"):
            write_gguf(weights, precision)
            flags = ["-m", weights, "-p", 0, "-n", NEW_TOKENS, "-t", options.cores, "-r", 1, "-o", "json"]
            ours, theirs = [], []
            for _ in range(options.rounds):
                ours.append(our_generation_rate(str(MODEL), str(prompt), 1, precision, options.cores))
                theirs.append(json.loads(run([program, *map(str, flags)]).stdout)[0]["avg_ts"])
            rates = f"{statistics.median(ours):.0f} | {statistics.median(theirs):.0f}"
            print(f"| {precision} | {rates} | {speed_up(ours, theirs)} |", flush=True)
