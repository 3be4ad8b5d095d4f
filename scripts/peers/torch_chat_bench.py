"""One epoch of LoRA in TRL, for chat_bench.py. Usage: MODEL FILE THREADS BATCH_SIZE MICRO_BATCH_SIZE"""

import json
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import torch
from datasets import Dataset
from peft import LoraConfig
from transformers import AutoModelForCausalLM
from trl import SFTConfig, SFTTrainer

from torch_bench import peak_memory_bytes


def train(model: str, file: Path, batch_size: int, micro_batch_size: int, folder: str) -> dict[str, float]:
    settings = SFTConfig(
        output_dir=folder,
        num_train_epochs=1,
        per_device_train_batch_size=micro_batch_size,
        gradient_accumulation_steps=batch_size // micro_batch_size,
        train_sampling_strategy="group_by_length",
        assistant_only_loss=True,
        gradient_checkpointing=False,
        bf16=False,
        use_cpu=True,
        save_strategy="no",
        report_to=[],
    )
    trainer = SFTTrainer(
        AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32),
        settings,
        train_dataset=Dataset.from_list([json.loads(line) for line in file.read_text().splitlines()]),
        peft_config=LoraConfig(r=16, lora_alpha=32, target_modules="all-linear"),
    )
    seconds = trainer.train().metrics["train_runtime"]
    tokens = sum(len(ids) for ids in trainer.train_dataset["input_ids"])
    return {"seconds": seconds, "tokens": tokens, "peak_bytes": peak_memory_bytes()}


def main(model: str, file: str, threads: str, batch_size: str, micro_batch_size: str) -> None:
    torch.set_num_threads(int(threads))
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        result = train(model, Path(file), int(batch_size), int(micro_batch_size), folder)
    print(json.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
