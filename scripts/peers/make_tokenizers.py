"""Writes the small tokenizers in tests/data/tokenizers, and the ids that their own libraries give, for tests/text.

Each NAME.json or NAME.model has a NAME.ids, which holds the ids of text.txt.
"""

import contextlib
import io
import json
import tempfile
from collections.abc import Sequence
from pathlib import Path

import sentencepiece
import transformers
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

from mixed_text import SENTENCES, mixed_text

FOLDER = Path(__file__).resolve().parents[2] / "tests" / "data" / "tokenizers"
LLAMA3_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+"
    r"|\s+(?!\S)|\s+"
)
EDGES = "a  <mask>  b<|im_start|> \n c<|im_end|><|im_end|>x <|im<|im_ <|endoftext|>  1234567 a \u180e\u180eb zqzq\n\n"
TEXT = EDGES + "caf\u00e9 e\u0301 2\u212b</s> a\n" + mixed_text(4000, seed=1)
CORPUS = mixed_text(40_000, seed=2).split("\n")


def trained(steps: Sequence[pre_tokenizers.PreTokenizer], all_bytes: bool = True) -> Tokenizer:
    """Trains without the pre-tokenizer `steps`, so that merges cross word boundaries and a wrong split changes ids."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet() if all_bytes else []
    corpus = [line if all_bytes else line.replace("q", "") for line in [*CORPUS, *["  \u180e 1234"] * 100]]
    trainer = trainers.BpeTrainer(vocab_size=600, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator([line + "\n\n" for line in corpus], trainer)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(list(steps))
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def gpt2() -> str:
    tokenizer = trained([pre_tokenizers.ByteLevel(add_prefix_space=False)])
    tokenizer.add_special_tokens(["<|endoftext|>"])
    description = json.loads(tokenizer.to_str())
    description["model"]["merges"] = [" ".join(pair) for pair in description["model"]["merges"]]
    return json.dumps(description, ensure_ascii=False, separators=(",", ":"))


def smollm2() -> str:
    """Like SmolLM2's tokenizer, this one has no token for some bytes."""
    steps = [pre_tokenizers.Digits(individual_digits=True), pre_tokenizers.ByteLevel(add_prefix_space=False)]
    tokenizer = trained(steps, all_bytes=False)
    tokenizer.add_special_tokens(["<|endoftext|>", "<|im_start|>", "<|im_end|>"])
    return str(tokenizer.to_str())


def llama3() -> str:
    split = pre_tokenizers.Split(Regex(LLAMA3_PATTERN), "isolated")
    description = json.loads(trained([split, pre_tokenizers.ByteLevel(False, use_regex=False)]).to_str())
    description["model"]["ignore_merges"] = True
    description["model"]["vocab"]["\u0120zqzq"] = 600  # No merge produces this token.
    tokenizer = Tokenizer.from_str(json.dumps(description))
    tokenizer.add_special_tokens(["<|begin_of_text|>", "<|end_of_text|>"])
    template = processors.TemplateProcessing("<|begin_of_text|> $A", special_tokens=[("<|begin_of_text|>", 601)])
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), template])
    return str(tokenizer.to_str())


def prefixed() -> str:
    """Has a prefix space, a token for unknown bytes, and added tokens that strip spaces or overlap."""
    steps = [pre_tokenizers.Digits(individual_digits=False), pre_tokenizers.ByteLevel(add_prefix_space=True)]
    tokenizer = trained(steps, all_bytes=False)
    tokenizer.model.unk_token = "?"
    tokenizer.model.fuse_unk = True
    tokenizer.add_special_tokens([AddedToken("<mask>", lstrip=True), AddedToken("<|im_start|>", rstrip=True)])
    tokenizer.add_tokens(["<|im", "<|im_end|>", "b<|im", "brown fox"])
    return str(tokenizer.to_str())


def composing() -> str:
    tokenizer = trained([pre_tokenizers.ByteLevel(add_prefix_space=False)])
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.add_tokens(["cafe\u0301"])
    return str(tokenizer.to_str())


def metaspace() -> str:
    """The tokenizer of Llama 2 and Mistral as transformers 5 saves it, with a Metaspace pre-tokenizer."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "tokenizer.model").write_bytes(llama2())
        tokenizer = transformers.LlamaTokenizer.from_pretrained(folder).backend_tokenizer
    tokenizer.add_special_tokens([AddedToken("<mask>", lstrip=True), "<|im_end|>"])
    return str(tokenizer.to_str())


def prepending() -> str:
    """The tokenizer of Llama 2 and Mistral as transformers 4 saved it, with Prepend and Replace normalizers."""
    tokenizer = Tokenizer.from_str(metaspace())
    tokenizer.pre_tokenizer = None
    tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("\u2581"), normalizers.Replace(" ", "\u2581")])
    tokenizer.add_tokens(["brown fox"])
    return str(tokenizer.to_str())


def pieces(**options: object) -> bytes:
    model = io.BytesIO()
    lines = iter("\n".join(SENTENCES * 3).split("\n"))
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=lines, model_writer=model, character_coverage=0.98, minloglevel=2, num_threads=1, **options
    )
    return model.getvalue()


def llama2() -> bytes:
    keeping_text = {"normalization_rule_name": "identity", "remove_extra_whitespaces": False, "byte_fallback": True}
    return pieces(model_type="bpe", vocab_size=700, **keeping_text)


def unigram() -> bytes:
    """Maps line breaks and tabs to spaces, like the default normalizer, whose table is too large to commit."""
    with contextlib.chdir(FOLDER):
        rules = Path("rules.tsv")
        rules.write_text("A\t20\nD\t20\n9\t20\n")
        model = pieces(model_type="unigram", vocab_size=270, normalization_rule_tsv=str(rules))
        rules.unlink()
    return model


def write_ids(name: str, ids: list[int]) -> None:
    (FOLDER / f"{name}.ids").write_text(" ".join(map(str, ids)) + "\n")


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / "text.txt").write_bytes(TEXT.encode())
    for make in (gpt2, smollm2, llama3, prefixed, composing, metaspace, prepending):
        description = make()
        (FOLDER / f"{make.__name__}.json").write_bytes(description.encode())
        write_ids(make.__name__, Tokenizer.from_str(description).encode(TEXT, add_special_tokens=False).ids)

    piece_models = {"llama2": llama2(), "unigram": unigram()}
    for name, model in piece_models.items():
        (FOLDER / f"{name}.model").write_bytes(model)
        write_ids(name, sentencepiece.SentencePieceProcessor(model_proto=model).encode(TEXT))


if __name__ == "__main__":
    main()
