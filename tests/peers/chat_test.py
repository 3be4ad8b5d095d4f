"""Chat data, LoRA, NF4 and DPO, beside transformers, PEFT, bitsandbytes and TRL."""

import json
import re
import shutil
import subprocess
from importlib.resources import files

import bitsandbytes
import numpy as np
import pandas
import pytest
import torch
import transformers
from datasets import Dataset
from jinja2 import TemplateError
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer
from trl import DPOConfig, DPOTrainer, SFTConfig, SFTTrainer

from support import LOGIT_TOLERANCE, MODELS, PROGRAM, embed, largest_difference, lockstep, train, write_json

SMOL = MODELS / "HuggingFaceTB/SmolLM2-135M-Instruct"
TEMPLATES = files("trl") / "chat_templates"
STEPS = 10


def turns(*texts):
    return [{"role": ["user", "assistant"][index % 2], "content": text} for index, text in enumerate(texts)]


CONVERSATIONS = [
    turns("What is a kludge?", "A clumsy patch that works."),
    turns("Grüße! Wie geht's?", "\nGut, danke. ", "And now?", "Still fine."),
    [{"role": "system", "content": "Be brief."}, *turns("2 + 2?", "4")],
]
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "weather",
            "description": "Tells the weather.",
            "parameters": {"type": "object", "properties": {"city": {"type": "string", "description": "Où?"}}},
        },
    }
]
CALL = {"id": "abcdefghi", "type": "function", "function": {"name": "weather", "arguments": {"z": 1, "city": "Köln"}}}
WITH_TOOLS = [
    *turns("Is it raining?"),
    {"role": "assistant", "content": "", "tool_calls": [CALL]},
    {"role": "tool", "content": "rain", "tool_call_id": "abcdefghi"},
    {"role": "assistant", "content": "Yes."},
]
PREFERENCES = [
    {"prompt": messages[:-1], "chosen": messages[-1:], "rejected": [{"role": "assistant", "content": "I do not know."}]}
    for messages in CONVERSATIONS[::2]
]


def write_records(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def job(model, data_type, file, rate=1e-4):
    """Every step has all records, so their order does not matter."""
    return {
        "model": model,
        "data": {"type": data_type, "train": file, "eval_fraction": 0},
        "optimizer": {"learning_rate": rate, "betas": [0.9, 0.999], "weight_decay": 0},
        "schedule": {"type": "constant"},
        "train": {"steps": STEPS, "batch_size": len(file.read_text().splitlines()), "log_every": 1},
    }


def trl_settings(folder, batch_size, rate=1e-4):
    return {
        "output_dir": folder,
        "max_steps": STEPS,
        "per_device_train_batch_size": batch_size,
        "learning_rate": rate,
        "lr_scheduler_type": "constant",
        "logging_steps": 1,
        "bf16": False,
        "use_cpu": True,
        "gradient_checkpointing": False,
        "save_strategy": "no",
        "report_to": [],
    }


def our_records(folder, key):
    return [json.loads(line)[key] for line in (folder / "metrics.jsonl").read_text().splitlines()]


def their_records(trainer, key):
    trainer.train()
    return [record[key] for record in trainer.state.log_history if key in record]


def load(folder):
    return AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


def logits_agree(ours, model, tokenizer, scratch):
    line = "A kludge is a clumsy patch."
    (scratch / "line.txt").write_text(line)
    with torch.no_grad():
        theirs = model.eval()(**tokenizer(line, return_tensors="pt")).logits[0]
    return largest_difference(embed(ours, [scratch / "line.txt", "--pool", "none"], scratch), theirs) < LOGIT_TOLERANCE


def planned_example(folder, record, scratch):
    config = job({"pretrained": folder}, "chat", write_records(scratch / "one.jsonl", [record]))
    return lockstep("plan", write_json(scratch / "job.json", config), "--json")[0]["example"]


@pytest.mark.parametrize(
    "name", ["smollm2", "llama3", "llama3_1", "llama3_2", "qwen2_5", "qwen3", "mistral", "mistral_v3", "gemma3", "phi3"]
)
def test_real_templates(name, tmp_path):
    """Each template gets SmolLM2's tokenizer, with the special tokens that it writes."""
    tokenizer = AutoTokenizer.from_pretrained(SMOL)
    specials = ["<|eot_id|>", "<|start_header_id|>", "<|end_header_id|>", "<start_of_turn>", "<end_of_turn>", "<|end|>"]
    tokenizer.add_tokens([*specials, "<|user|>", "<|assistant|>", "<|system|>"], special_tokens=True)
    if name != "smollm2":
        tokenizer.chat_template = (TEMPLATES / f"{name}.jinja").read_text()
    folder = tmp_path / "model"
    tokenizer.save_pretrained(folder)
    shutil.copy(SMOL / "config.json", folder)

    records = [{"messages": messages} for messages in CONVERSATIONS]
    if "tool" in tokenizer.chat_template:
        records.append({"messages": WITH_TOOLS, "tools": TOOLS})
    compared = 0
    for record in records:
        try:
            theirs = tokenizer.apply_chat_template(record["messages"], tools=record.get("tools"))["input_ids"]
        except TemplateError as refusal:  # Some templates take no system message.
            with pytest.raises(AssertionError, match=re.escape(str(refusal))):
                planned_example(folder, record, tmp_path)
            continue
        ours = planned_example(folder, record, tmp_path)
        assert ours["tokens"] == theirs[: len(ours["tokens"])]
        assert ours["text"].count("[[") == sum(message["role"] == "assistant" for message in record["messages"])
        # TRL's copy of a template marks the answers. For Qwen3 it gives other tokens than the model's own.
        marked = tokenizer.apply_chat_template(
            record["messages"],
            tools=record.get("tools"),
            chat_template=(TEMPLATES / f"{name}_training.jinja").read_text(),
            return_assistant_tokens_mask=True,
        )
        if marked["input_ids"] == theirs:
            compared += 1
            assert np.flatnonzero(ours["trained"]).tolist() == np.flatnonzero(marked["assistant_masks"]).tolist(), ours[
                "text"
            ]
    assert compared > 0


def test_every_form_and_file_gives_the_same_tokens(tmp_path):
    pairs = [("What is a kludge?", 'A "clumsy" patch,\nthat works.'), ("2 + 2?", "4")]
    forms = [
        [{"messages": turns(*pair)} for pair in pairs],
        [{"conversations": [{"from": "human", "value": q}, {"from": "gpt", "value": a}]} for q, a in pairs],
        [{"instruction": q, "input": "", "output": a} for q, a in pairs],
        [{"prompt": turns(q), "completion": turns(q, a)[1:]} for q, a in pairs],
    ]
    results = set()
    for records in forms:
        table = pandas.DataFrame(records)
        table.to_parquet(tmp_path / "a.parquet")
        table.to_json(tmp_path / "a.json", orient="records")
        table.map(lambda cell: cell if isinstance(cell, str) else json.dumps(cell)).to_csv(tmp_path / "a.csv")
        for file in ("a.parquet", "a.json", "a.csv"):
            result = lockstep("eval", SMOL, tmp_path / file)[0]
            results.add((result["tokens"], result["loss"]))
    assert len(results) == 1


@pytest.fixture(scope="module")
def first_adapter(tmp_path_factory):
    folder = tmp_path_factory.mktemp("adapter")
    config = LoraConfig(r=8, lora_alpha=16, target_modules="all-linear", task_type="CAUSAL_LM")
    get_peft_model(load(SMOL), config).save_pretrained(folder)
    return folder


@pytest.mark.parametrize("uses_lora", [False, True])
def test_fine_tuning(uses_lora, first_adapter, tmp_path, report):
    records = [{"messages": messages} for messages in CONVERSATIONS]
    rate = 3e-4 if uses_lora else 1e-5
    model = {"pretrained": first_adapter if uses_lora else SMOL}
    run = train(tmp_path / "run", job(model, "chat", write_records(tmp_path / "chat.jsonl", records), rate))
    peer = PeftModel.from_pretrained(load(SMOL), first_adapter, is_trainable=True) if uses_lora else load(SMOL)
    tokenizer = AutoTokenizer.from_pretrained(SMOL)
    settings = SFTConfig(**trl_settings(tmp_path / "trl", len(records), rate), assistant_only_loss=True)
    trainer = SFTTrainer(peer, settings, train_dataset=Dataset.from_list(records), processing_class=tokenizer)
    theirs = their_records(trainer, "loss")
    difference = np.abs(np.subtract(our_records(run, "loss"), theirs)).max()
    report(f"losses from {theirs[0]:.3f} to {theirs[-1]:.3f}, within {difference:.1e}")
    assert difference < 1e-3
    if not uses_lora:
        return
    lockstep("export", run, tmp_path / "merged")
    lockstep("export", run, tmp_path / "adapter", "--format", "peft")
    assert logits_agree(run, load(tmp_path / "merged"), tokenizer, tmp_path)
    assert logits_agree(run, PeftModel.from_pretrained(load(SMOL), tmp_path / "adapter"), tokenizer, tmp_path)


@pytest.mark.parametrize("uses_lora", [False, True])
def test_dpo(uses_lora, first_adapter, tmp_path, report):
    rate = 1e-4 if uses_lora else 1e-6
    model = {"pretrained": first_adapter if uses_lora else SMOL}
    run = train(tmp_path / "run", job(model, "preferences", write_records(tmp_path / "p.jsonl", PREFERENCES), rate))
    peer = PeftModel.from_pretrained(load(SMOL), first_adapter, is_trainable=True) if uses_lora else load(SMOL)
    trainer = DPOTrainer(
        peer,
        None if uses_lora else load(SMOL),
        DPOConfig(**trl_settings(tmp_path / "trl", len(PREFERENCES), rate)),
        train_dataset=Dataset.from_list(PREFERENCES),
        processing_class=AutoTokenizer.from_pretrained(SMOL),
    )
    theirs = their_records(trainer, "loss")
    difference = np.abs(np.subtract(our_records(run, "loss"), theirs)).max()
    report(f"losses from {theirs[0]:.3f} to {theirs[-1]:.3f}, within {difference:.1e}")
    assert difference < 1e-3
    last = next(record for record in reversed(trainer.state.log_history) if "loss" in record)
    assert our_records(run, "reward_margin")[-1] == pytest.approx(last["rewards/margins"], rel=1e-2)
    assert our_records(run, "reward_accuracy")[-1] == last["rewards/accuracies"]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("HuggingFaceTB/SmolLM2-135M-Instruct", {"use_rslora": True, "layers_to_transform": [1, 12]}),
        ("openai-community/gpt2", {"fan_in_fan_out": True}),
    ],
)
def test_an_adapter_with_pefts_usual_targets_loads_and_comes_back(name, options, tmp_path):
    tokenizer = AutoTokenizer.from_pretrained(MODELS / name)
    peer = get_peft_model(load(MODELS / name), LoraConfig(init_lora_weights=False, **options))
    peer.save_pretrained(tmp_path / "adapter")
    assert logits_agree(tmp_path / "adapter", peer, tokenizer, tmp_path)
    lockstep("export", tmp_path / "adapter", tmp_path / "again", "--format", "peft")
    again = PeftModel.from_pretrained(load(MODELS / name), tmp_path / "again")
    assert logits_agree(tmp_path / "adapter", again, tokenizer, tmp_path)


def test_a_base_model_gets_chat_ml(tmp_path):
    file = write_records(tmp_path / "chat.jsonl", [{"messages": CONVERSATIONS[0]}])
    run = train(tmp_path / "run", job({"pretrained": MODELS / "openai-community/gpt2", "lora": {}}, "chat", file, 1e-3))
    lockstep("export", run, tmp_path / "merged")
    lockstep("export", run, tmp_path / "adapter", "--format", "peft")
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "merged")
    prompt = tokenizer.apply_chat_template(CONVERSATIONS[0][:1], add_generation_prompt=True, return_tensors="pt")
    theirs = load(tmp_path / "merged").generate(**prompt, max_new_tokens=20)[0, prompt["input_ids"].shape[1] :]
    assert tokenizer.decode(theirs) == CONVERSATIONS[0][1]["content"] + "<|im_end|>"
    assert lockstep("generate", run, "--messages", file, "--json")[0]["tokens"] == theirs.tolist()
    base = load(MODELS / "openai-community/gpt2")
    base.resize_token_embeddings(len(tokenizer))
    assert logits_agree(run, PeftModel.from_pretrained(base, tmp_path / "adapter"), tokenizer, tmp_path)


def test_chat_remembers_as_transformers_does():
    questions = ["My name is Ada. Say hello.", "What is my name?"]
    command = [PROGRAM, "chat", SMOL, "--json", "--max-tokens", "24", "--device", "cpu", "--precision", "f32"]
    done = subprocess.run(command, input="\n".join(questions), capture_output=True, text=True, check=True)
    model, tokenizer, history = load(SMOL), AutoTokenizer.from_pretrained(SMOL), []
    for question, line in zip(questions, done.stdout.splitlines(), strict=True):
        history.append(question)
        prompt = tokenizer.apply_chat_template(turns(*history), add_generation_prompt=True, return_tensors="pt")
        theirs = model.generate(**prompt, max_new_tokens=24, do_sample=False)[0, prompt["input_ids"].shape[1] :]
        assert json.loads(line)["tokens"] == theirs.tolist()
        history.append(tokenizer.decode(theirs, skip_special_tokens=True))


def test_nf4_weights_equal_bitsandbytes(tmp_path):
    config = transformers.LlamaConfig(vocab_size=64, hidden_size=256, intermediate_size=704, num_hidden_layers=2)
    AutoModelForCausalLM.from_config(config).save_pretrained(tmp_path / "base")
    model = {"pretrained": tmp_path / "base", "context": 8, "lora": {}, "frozen_precision": "nf4"}
    quantized = {"model": model, "data": {"type": "fake"}, "optimizer": {"learning_rate": 0}, "train": {"steps": 1}}
    lockstep("export", train(tmp_path / "run", quantized), tmp_path / "out")
    ours = load_file(tmp_path / "out/model.safetensors")
    for name, weight in load_file(tmp_path / "base/model.safetensors").items():
        if "_proj" in name:
            weight = bitsandbytes.functional.dequantize_4bit(
                *bitsandbytes.functional.quantize_4bit(weight, blocksize=64, quant_type="nf4")
            )
        assert torch.equal(ours[name], weight), name
