"""Published language models, and ones that were trained here, beside transformers."""

import gzip
import json
from pathlib import Path

import numpy as np
import pytest
import sentencepiece
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedTokenizerFast

from mixed_text import SENTENCES, mixed_text
from models import apply_gradients, make_optimizer
from support import LOGIT_TOLERANCE, MODELS, ROOT, embed, largest_difference, lockstep, train

NAMES = ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"]
PROMPTS = ["Once upon a time", SENTENCES[0], SENTENCES[1], "def", "Which is the capital of France?"]
JARGON = gzip.decompress(Path("/usr/share/doc/jargon-text/jargon.txt.gz").read_bytes()).decode()


def load(folder):
    model, report = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, output_loading_info=True)
    assert not any(report.values()), report
    return model.requires_grad_(False), AutoTokenizer.from_pretrained(folder)


def write_lines(path, lines):
    path.write_text("\n".join(lines))
    return path


def token_ids(tokenizer, text, scratch):
    """As JSON Lines, in which a CRLF and a NUL stay what they are."""
    source = write_lines(scratch / "text.jsonl", [json.dumps({"text": text})])
    lockstep("tokenize", source, "--tokenizer", tokenizer, "--output", scratch / "ids.bin")
    return np.fromfile(scratch / "ids.bin", np.uint16, offset=1024).tolist()


def logit_difference(ours, model, tokenizer, scratch):
    theirs = torch.cat([model(**tokenizer(line, return_tensors="pt")).logits[0] for line in PROMPTS])
    file = write_lines(scratch / "prompts.txt", PROMPTS)
    return largest_difference(embed(ours, [file, "--pool", "none"], scratch), theirs)


@pytest.mark.parametrize("name", NAMES)
def test_logits(name, tmp_path, report):
    difference = logit_difference(MODELS / name, *load(MODELS / name), tmp_path)
    report(f"logits within {difference:.1e}")
    assert difference < LOGIT_TOLERANCE


@pytest.mark.parametrize("name", NAMES)
def test_long_prompt(name, tmp_path, report):
    """Here GPT-2's logits share an offset of up to 300, and transformers' own are 1.2e-3 from its result in fp64."""
    model, tokenizer = load(MODELS / name)
    line = " ".join(JARGON[300_000:302_500].split())
    theirs = model(**tokenizer(line, return_tensors="pt")).logits[0]
    ours = embed(MODELS / name, [write_lines(tmp_path / "prompt.txt", [line]), "--pool", "none"], tmp_path)
    difference = largest_difference(ours.log_softmax(-1), theirs.log_softmax(-1))
    logits = largest_difference(ours, theirs)
    report(f"{len(ours)} tokens: log-probabilities within {difference:.1e}, logits within {logits:.1e}")
    assert difference < LOGIT_TOLERANCE


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("beams", "tokens", "penalty"), [(1, 50, 1.0), (4, 30, 1.0), (3, 20, 0.0)])
def test_generation(name, beams, tokens, penalty, tmp_path, report):
    model, tokenizer = load(MODELS / name)
    options = ["--max-tokens", tokens, "--beams", beams, "--length-penalty", penalty, "--json"]
    ours = lockstep("generate", MODELS / name, "--input", write_lines(tmp_path / "prompts.txt", PROMPTS), *options)
    for prompt, line in zip(PROMPTS, ours, strict=True):
        inputs = tokenizer(prompt, return_tensors="pt")
        whole = model.generate(
            **inputs, max_new_tokens=tokens, num_beams=beams, length_penalty=penalty, do_sample=False
        )
        theirs = whole[0, inputs.input_ids.shape[1] :].tolist()
        assert line["tokens"] == theirs
        assert line["text"] == tokenizer.decode([token for token in theirs if token != tokenizer.eos_token_id])
    report(f"the same {[len(line['tokens']) for line in ours]} tokens")


@pytest.mark.parametrize("name", NAMES)
def test_token_ids(name, tmp_path, report):
    """This class reads tokenizer.json as it is. AutoTokenizer drops the step of SmolLM2's that splits digits."""
    text = mixed_text(1 << 20, seed=0)
    theirs = PreTrainedTokenizerFast.from_pretrained(MODELS / name)(text).input_ids
    assert token_ids(MODELS / name, text, tmp_path) == theirs
    report(f"the same {len(theirs):,} ids")


def test_multiple_choice(tmp_path, report):
    """Each question is 20 words of the Jargon File. Its wrong choices continue others, and differ in length."""
    model, tokenizer = load(MODELS / NAMES[0])
    words, items = JARGON[300_000:].split(), 200
    endings = [" ".join(words[100 * item + 20 :][: 2 + item % 7]) for item in range(items)]
    records, plain, normalized = [], 0, 0
    for item in range(items):
        question, answer = " ".join(words[100 * item :][:20]), item % 4
        choices = [endings[(item + 37 * (choice - answer)) % items] for choice in range(4)]
        records.append(json.dumps({"ctx": question, "endings": choices, "label": answer}))
        start, losses = tokenizer(question).input_ids, []
        for choice in choices:
            ids = torch.tensor([start + tokenizer(" " + choice).input_ids])
            logits = model(ids[:, :-1], logits_to_keep=ids.shape[1] - len(start)).logits[0]
            losses.append(torch.nn.functional.cross_entropy(logits, ids[0, len(start) :], reduction="none"))
        plain += np.argmin([each.sum() for each in losses]) == answer
        normalized += np.argmin([each.mean() for each in losses]) == answer
    file = write_lines(tmp_path / "questions.jsonl", records)
    (ours,) = lockstep("eval", MODELS / NAMES[0], "--choices", file)
    report(f"accuracy {ours['accuracy']}, normalized {ours['normalized_accuracy']}")
    assert (ours["accuracy"], ours["normalized_accuracy"], ours["samples"]) == (
        plain / items,
        normalized / items,
        items,
    )


def test_fine_tuning(tmp_path, report):
    """Each batch is the whole text, so both see the same samples, in whatever order."""
    folder, steps, rows, context = MODELS / NAMES[0], 10, 4, 64
    model, tokenizer = load(folder)  # In evaluation mode, and so with no dropout.
    ids = tokenizer(" ".join(JARGON[300_000:303_000].split())).input_ids[: rows * context + 1]
    text = write_lines(tmp_path / "text.txt", [tokenizer.decode(ids)])
    config = {
        "model": {"pretrained": folder, "context": context},
        "data": {"type": "text", "train": text, "eval_fraction": 0},
        "optimizer": {
            "type": "adamw",
            "learning_rate": 5e-5,
            "betas": [0.9, 0.95],
            "weight_decay": 0.1,
            "clip_norm": 1,
        },
        "schedule": {"type": "constant"},
        "train": {"steps": steps, "batch_size": rows, "log_every": 1},
    }
    run = train(tmp_path / "run", config)
    ours = [json.loads(line)["loss"] for line in (run / "metrics.jsonl").read_text().splitlines()]

    optimizer = make_optimizer(model.requires_grad_(True), config["optimizer"])
    theirs = []
    for _ in range(steps):
        logits = model(torch.tensor(ids[:-1]).view(rows, context)).logits
        loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), torch.tensor(ids[1:]))
        loss.backward()
        apply_gradients(model, optimizer, config)
        theirs.append(loss.item())
    difference = max(abs(our - their) for our, their in zip(ours, theirs, strict=True))
    report(f"{steps} losses from {theirs[0]:.3f} to {theirs[-1]:.3f} within {difference:.1e}")
    assert theirs[-1] < theirs[0] - 1
    assert difference < 1e-3


GPT = {"type": "gpt"}
LLAMA = {"type": "llama", "kv_heads": 2}
STORED = ROOT / "tests" / "data" / "tokenizers"


@pytest.mark.parametrize(
    ("model", "tokenizer", "options"),
    [
        (GPT, "bytes", []),
        (LLAMA, "trained", []),
        ({**LLAMA, "tie_embeddings": False}, STORED / "llama2.model", ["--shard-size", "100KB"]),
        ({**GPT, "tie_embeddings": False}, MODELS / NAMES[0], []),
        ({**LLAMA, "rope_scaling": {"original_context": 32}}, STORED / "llama3.json", []),
        (GPT, MODELS / NAMES[1], ["--precision", "f16"]),
        (LLAMA, "bytes", ["--precision", "bf16"]),
    ],
    ids=["bytes", "trained_pieces", "pieces_sharded", "gpt2_bpe", "llama3_bpe", "smollm2_bpe_f16", "bf16"],
)
def test_export(model, tokenizer, options, tmp_path, report):
    corpus = write_lines(tmp_path / "corpus.txt", [JARGON[:200_000], *SENTENCES])
    text = mixed_text(200_000, seed=3)
    if tokenizer == "trained":
        tokenizer = tmp_path / "pieces.model"
        lockstep("tokenize", corpus, "--train-vocabulary", 2000, "--output", tokenizer)
        library = sentencepiece.SentencePieceProcessor(model_file=str(tokenizer))
        assert token_ids(tokenizer, text, tmp_path) == library.encode(text)
    config = {
        "model": {**model, "layers": 2, "heads": 4, "width": 64, "context": 64, "max_context": 256},
        "data": {"type": "text", "train": corpus, "tokenizer": tokenizer},
        "train": {"steps": 20, "batch_size": 4},
    }
    run, folder = train(tmp_path / "run", config), tmp_path / "exported"
    lockstep("export", run, folder, *options)

    loaded, loaded_tokenizer = load(folder)
    assert token_ids(run, text, tmp_path) == token_ids(folder, text, tmp_path) == loaded_tokenizer(text).input_ids
    # Rounded weights are another model than the run's.
    difference = logit_difference(folder if "--precision" in options else run, loaded, loaded_tokenizer, tmp_path)
    report(f"logits within {difference:.1e}")
    assert difference < LOGIT_TOLERANCE
