"""Writes corpora and sacrebleu's scores of them to tests/data/bleu.json, for tests/text/bleu_test.cpp."""

import json
import random
from pathlib import Path

from sacrebleu import corpus_bleu

WORDS = [
    *["the", "The", "cat", "Straße", "今天", "it's", "e.g.", "U.S.A.", "3.14", "1,000", "1.", ".5"],
    *["a,b", "2-3", "x-y", "...", ".,", "(so)", "[a]", "{b}", "a/b", "$5", "50%", "#1"],
    *["&quot;", "&amp;lt;", "&gt;", "<skipped>", "„so“", "a\u00a0b", "a\u3000b"],
    *["a\u200bb", "a\tb", "?!", "a_b", "`~^\\|@"],
]


def corpus(sentences: int, longest: int, changed: float) -> dict[str, object]:
    references = [random.choices(WORDS, k=random.randint(1, longest)) for _ in range(sentences)]
    translations = [
        [
            new
            for word in words
            for new in (random.choices(WORDS, k=random.randint(0, 2)) if random.random() < changed else [word])
        ]
        for words in references
    ]
    ours, theirs = ([" ".join(words) for words in side] for side in (translations, references))
    return {"translations": ours, "references": theirs, "bleu": corpus_bleu(ours, [theirs]).score}


if __name__ == "__main__":
    random.seed(0)
    corpora = [
        corpus(n, longest, share) for n, longest in ((1, 1), (1, 5), (2, 6), (12, 14)) for share in (0, 0.2, 0.6, 1)
    ]
    path = Path(__file__).resolve().parents[2] / "tests" / "data" / "bleu.json"
    path.write_text("[\n" + ",\n".join(json.dumps(one, ensure_ascii=False) for one in corpora) + "\n]\n")
