"""Text in many scripts, with code, numbers, odd spacing and special tokens, on which to compare tokenizers."""

import random

SENTENCES = [
    "The quick brown fox doesn't jump; it's been told that they'll catch it, and I'M sure WE'VE lost $1,234.56.",
    "Über den Wolken muß die Freiheit wohl schöner sein als 1999, où l'été déçoit: ¿qué pasó, İstanbul?",
    "Вчера мы долго гуляли по набережной, а потом пили чай. Σήμερα ο καιρός είναι καλός.",  # noqa: RUF001
    "今天天气很好，我们一起去公园散步。他说：“明天见！”",  # noqa: RUF001
    "東京の朝は早く、コーヒーを飲みながら新聞を読みます。",
    "오늘은 날씨가 좋아서 산책을 했습니다.",
    "ذهب الولد إلى المدرسة في الساعة ٨ صباحًا. מחר נלך לים.",
    "आज मौसम बहुत अच्छा है, १२३ लोग आए। วันนี้อากาศดีมาก",
    "def area(r: float) -> float:\n    if r <= 0:\n\t\treturn 0.0  # none\n    return 3.14159 * r**2\n",
    'for (int i = 0; i < 1000000; ++i) { printf("%d\\r\\n", a[i]); }\r\n',
    "https://example.org/a_b?c=10&d=%20#e  x² + ½ = Ⅷ,   42 e\u0301 \u0100 \u0120",
    "\U0001f600\U0001f44d\U0001f3fd \U0001f468\u200d\U0001f469\u200d\U0001f467 \u2764\ufe0f",
]
SPECIAL_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<|endof", "<s>", "</s>", "<unk>", "<0x41>", "<mask>"]
SEPARATORS = [" "] * 8 + ["", "", "\n", "\n", "\n\n", "\r\n", "  ", "\t", " \n ", "\n    "]
ODD_SPACES = "\x00\x0b\x0c\x1c\x1f\x85\xa0\u1680\u180e\u2003\u200b\u2028\u2029\u202f\u3000\ufeff"
# Inclusive ranges of code points whose categories are the same in all recent versions of Unicode.
ALPHABETS = [
    (0x01, 0x7F),
    (0x30, 0x39),
    (0x61, 0x7A),
    (0x80, 0x36F),
    (0x400, 0x4FF),
    (0x621, 0x669),
    (0x900, 0x97F),
    (0x2000, 0x2064),
    (0x3041, 0x3096),
    (0x4E00, 0x9FA5),
    (0xAC00, 0xD7A3),
    (0x1F600, 0x1F64F),
]


def fragment(rng: random.Random) -> str:
    kind = rng.random()
    if kind < 0.03:
        return rng.choice(SPECIAL_TOKENS)
    if kind < 0.08:
        return rng.choice(ODD_SPACES) * rng.randint(1, 3)
    if kind < 0.5:
        first, last = rng.choice(ALPHABETS)
        return "".join(chr(rng.randint(first, last)) for _ in range(rng.randint(1, 8)))
    sentence = rng.choice(SENTENCES)
    start = rng.choice([0, rng.randrange(len(sentence))])
    return sentence[start : start + rng.randint(1, 120)]


def mixed_text(size: int, seed: int) -> str:
    """Returns text of `size` bytes in UTF-8, or up to three fewer."""
    rng = random.Random(seed)
    text = bytearray()
    while len(text) < size:
        text += (fragment(rng) + rng.choice(SEPARATORS)).encode()
    return text[:size].decode(errors="ignore")
