"""Gemma 3, scaled rotary positions and BERT, beside transformers and sentence-transformers."""

import json

import numpy as np
import pytest
import torch
import transformers
from peft import PeftModel
from sentence_transformers import SentenceTransformer
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification, AutoTokenizer

from mixed_text import SENTENCES, mixed_text
from support import LOGIT_TOLERANCE, MODELS, embed, largest_difference, lockstep, train

MINI = MODELS / "sentence-transformers/all-MiniLM-L6-v2"
LINE = b"the quick brown fox jumps over the lazy dog"
SIZES = {"vocab_size": 256, "hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2}
SIZES |= {"intermediate_size": 48, "max_position_embeddings": 64, "initializer_range": 0.2, "pad_token_id": None}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 16, "rope_theta": 100.0}
DECODERS = {
    "gemma3": transformers.Gemma3TextConfig(
        **SIZES,
        num_key_value_heads=1,
        head_dim=24,
        query_pre_attn_scalar=10,
        sliding_window=5,
        sliding_window_pattern=2,
        rope_scaling={"rope_type": "linear", "factor": 8.0},
    ),
    "mistral": transformers.MistralConfig(**SIZES, num_key_value_heads=1, sliding_window=5),
    "yarn": transformers.Qwen2Config(**SIZES, num_key_value_heads=1, rope_parameters=YARN),
    "yarn with mscale": transformers.LlamaConfig(
        **SIZES, rope_parameters={**YARN, "beta_fast": 2.0, "beta_slow": 0.1, "mscale": 2.0, "mscale_all_dim": 0.5}
    ),
    "linear": transformers.LlamaConfig(**SIZES, rope_parameters={"rope_type": "linear", "factor": 4.0}),
}


def save_with_noise(model, folder):
    """Biases start at 0 and gains at 1, which would hide a wrong name."""
    for parameter in model.parameters():
        parameter.data += torch.randn_like(parameter) / 10
    model.save_pretrained(folder)
    return model.eval()


def largest_gradient_error(model, loader, data, batch_size, scratch):
    """One step of plain SGD at a rate of 1 subtracts the gradient. `model` has had its backward pass."""
    optimizer = {"type": "sgd", "learning_rate": 1, "momentum": 0, "weight_decay": 0, "clip_norm": 0}
    config = {
        "model": {"pretrained": scratch / "model", "context": len(LINE) + 1 if batch_size > 1 else len(LINE) - 1},
        "data": {**data, "eval_fraction": 0, "tokenizer": "bytes"},
        "optimizer": optimizer,
        "schedule": {"type": "constant"},
        "train": {"steps": 1, "batch_size": batch_size},
    }
    lockstep("export", train(scratch / "run", config), scratch / "stepped")
    stepped = dict(loader.from_pretrained(scratch / "stepped").named_parameters())
    # The bias of the keys has a gradient of zero, so no scale of its own.
    return max(
        ((weight - stepped[name] - weight.grad).abs().max() / weight.grad.abs().max().clamp(min=1e-2)).item()
        for name, weight in model.named_parameters()
    )


@pytest.mark.parametrize("kind", DECODERS)
def test_a_decoders_logits_and_every_gradient(kind, tmp_path, report):
    model = save_with_noise(AutoModelForCausalLM.from_config(DECODERS[kind]), tmp_path / "model")
    tokens = torch.tensor([list(LINE)])
    result = model(tokens, labels=tokens)
    result.loss.backward()
    (tmp_path / "line.txt").write_bytes(LINE)
    ours = embed(tmp_path / "model", [tmp_path / "line.txt", "--pool", "none", "--tokenizer", "bytes"], tmp_path)
    difference = largest_difference(ours, result.logits[0].detach())
    data = {"type": "text", "train": tmp_path / "line.txt"}
    error = largest_gradient_error(model, AutoModelForCausalLM, data, 1, tmp_path)
    report(f"logits within {difference:.1e}, gradients within {error:.1e}")
    assert difference < LOGIT_TOLERANCE
    assert error < 1e-4
    lockstep("export", tmp_path / "model", tmp_path / "again")
    again = AutoModelForCausalLM.from_pretrained(tmp_path / "again")
    assert torch.allclose(again(tokens).logits, result.logits, atol=1e-5)
    generated = lockstep(
        "generate", tmp_path / "model", "--prompt", "the", "--tokenizer", "bytes", "--json", "--max-tokens", 20
    )
    theirs = model.generate(tokens[:, :3], max_new_tokens=len(generated[0]["tokens"]), do_sample=False)
    assert generated[0]["tokens"] == theirs[0, 3:].tolist()


def test_berts_logits_and_every_gradient(tmp_path, report):
    config = transformers.BertConfig(**SIZES, num_labels=3)
    model = save_with_noise(AutoModelForSequenceClassification.from_config(config), tmp_path / "model")
    texts, labels = [LINE, b"a fox"], [2, 0]
    tokens = torch.nn.utils.rnn.pad_sequence([torch.tensor([*text, 0]) for text in texts], True, -1)
    model(tokens.clamp(min=0), attention_mask=tokens >= 0, labels=torch.tensor(labels)).loss.backward()
    file = tmp_path / "texts.csv"
    file.write_text("text,label\n" + "".join(f"{t.decode()},{label}\n" for t, label in zip(texts, labels, strict=True)))
    data = {"type": "labeled_text", "train": file}
    error = largest_gradient_error(model, AutoModelForSequenceClassification, data, 2, tmp_path)
    report(f"gradients within {error:.1e}")
    assert error < 1e-4


def test_sentence_embeddings(tmp_path, report):
    lines = [*SENTENCES, "Café NAÏVE İstanbul ΟΔΟΣ [MASK] x" + "y" * 120, "word " * 300]
    lines = [" ".join(line.split()) for line in lines]
    (tmp_path / "lines.txt").write_text("\n".join(lines))
    theirs = SentenceTransformer(str(MINI), device="cpu").encode(lines, convert_to_tensor=True)
    difference = largest_difference(embed(MINI, [tmp_path / "lines.txt"], tmp_path, "pool"), theirs)
    report(f"embeddings within {difference:.1e}")
    assert difference < 1e-4


@pytest.mark.parametrize("lowers", [True, False])
def test_wordpiece(lowers, tmp_path):
    tokenizer = AutoTokenizer.from_pretrained(MINI, do_lower_case=lowers)
    tokenizer.save_pretrained(tmp_path / "tokenizer")
    text = mixed_text(300_000, 0)
    (tmp_path / "text.jsonl").write_text(json.dumps({"text": text}))
    lockstep(
        "tokenize", tmp_path / "text.jsonl", "--tokenizer", tmp_path / "tokenizer", "--output", tmp_path / "ids.bin"
    )
    ours = np.fromfile(tmp_path / "ids.bin", np.uint16, offset=1024).tolist()
    assert ours == tokenizer(text)["input_ids"][:-1]  # The end token stands only between documents.


@pytest.mark.parametrize("settings", [{}, {"lora": {}}])
def test_a_classifier_learns_from_three_lines_and_exports(settings, tmp_path):
    words = {
        "animal": ["cat", "dog", "horse", "cow", "goat", "sheep"],
        "fruit": ["apple", "pear", "plum", "fig", "lime", "kiwi"],
    }
    frames = ["I like this {}.", "Look at the {}!", "A {} is here", "My {} is big", "Whose {} is that?", "One {}"]
    rows = [f"{frame.format(word)},{label}\n" for label in words for word in words[label] for frame in frames]
    (tmp_path / "texts.csv").write_text("text,label\n" + "".join(rows))
    data = {"type": "labeled_text", "train": tmp_path / "texts.csv"}
    run = train(tmp_path / "run", {"model": {"pretrained": MINI, **settings}, "data": data, "train": {"epochs": 8}})
    lines = ["Is that a zebra?", "I ate a banana."]
    (tmp_path / "new.txt").write_text("\n".join(lines))
    assert [line["top"][0]["label"] for line in lockstep("predict", run, tmp_path / "new.txt")] == ["animal", "fruit"]

    lockstep("export", run, tmp_path / "out")
    models = [AutoModelForSequenceClassification.from_pretrained(tmp_path / "out")]
    if settings:
        lockstep("export", run, tmp_path / "adapter", "--format", "peft")
        models.append(
            PeftModel.from_pretrained(AutoModelForSequenceClassification.from_pretrained(MINI), tmp_path / "adapter")
        )
    inputs = AutoTokenizer.from_pretrained(tmp_path / "out")(lines, padding=True, return_tensors="pt")
    for model in models:
        theirs = model.eval()(**inputs).logits.detach()
        assert largest_difference(embed(run, [tmp_path / "new.txt"], tmp_path), theirs) < LOGIT_TOLERANCE


def test_a_folder_with_tensorflows_names_and_another_head(tmp_path):
    folder = MODELS / "google-bert/bert-base-uncased"
    (tmp_path / "line.txt").write_text(SENTENCES[0])
    inputs = AutoTokenizer.from_pretrained(folder)(SENTENCES[0], return_tensors="pt")
    theirs = transformers.AutoModel.from_pretrained(folder)(**inputs).last_hidden_state[0].detach()
    assert largest_difference(embed(folder, [tmp_path / "line.txt", "--pool", "none"], tmp_path, "pool"), theirs) < 1e-4
