"""The peers' turns in text_bench.py. Each prints one line of JSON.

generate MODEL PROMPTS NEW_TOKENS BEAMS PRECISION THREADS
tokenize MODEL JSON_LINES THREADS
"""

import json
import os
import sys
import time
from pathlib import Path
from typing import Any

import tokenizers
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer


def generate(folder: str, prompts: str, tokens: str, beams: str, precision: str, threads: str) -> dict[str, float]:
    """Times generation. Loading and a short warm-up are not timed."""
    torch.set_num_threads(int(threads))
    dtype = {"f32": torch.float32, "bf16": torch.bfloat16}[precision]
    model: Any = AutoModelForCausalLM.from_pretrained(folder, dtype=dtype)
    tokenizer = AutoTokenizer.from_pretrained(folder, padding_side="left", pad_token="<|endoftext|>")
    inputs = tokenizer(Path(prompts).read_text().splitlines(), padding=True, return_tensors="pt")
    with torch.inference_mode():
        model.generate(**inputs, max_new_tokens=2, num_beams=int(beams))
        start = time.perf_counter()
        whole = model.generate(**inputs, max_new_tokens=int(tokens), num_beams=int(beams))
    return {"tokens_per_second": (whole.numel() - inputs.input_ids.numel()) / (time.perf_counter() - start)}


def tokenize(folder: str, corpus: str, threads: str) -> dict[str, float]:
    """Only the library's quickest call is timed, with the documents in memory and no offsets wanted."""
    os.environ["RAYON_NUM_THREADS"] = threads
    tokenizer = tokenizers.Tokenizer.from_file(f"{folder}/tokenizer.json")
    documents = [json.loads(line)["text"] for line in Path(corpus).read_bytes().splitlines()]
    start = time.perf_counter()
    encodings = tokenizer.encode_batch_fast(documents, add_special_tokens=False)
    return {"seconds": time.perf_counter() - start, "tokens": sum(map(len, encodings))}


if __name__ == "__main__":
    arguments = sys.argv[2:]
    print(json.dumps(generate(*arguments) if sys.argv[1] == "generate" else tokenize(*arguments)))
