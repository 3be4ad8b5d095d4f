"""Lockstep's random number generator, so that its peers can make the same random choices."""

import math

MASK = 2**32 - 1


def draw(key: int, position: int, index: int) -> list[int]:
    """Philox4x32-10."""
    words, keys = [index & MASK, index >> 32, position & MASK, position >> 32], [key & MASK, key >> 32]
    for _ in range(10):
        first, second = 0xD2511F53 * words[0], 0xCD9E8D57 * words[2]
        words = [second >> 32 ^ words[1] ^ keys[0], second & MASK, first >> 32 ^ words[3] ^ keys[1], first & MASK]
        keys = [keys[0] + 0x9E3779B9 & MASK, keys[1] + 0xBB67AE85 & MASK]
    return words


def stream(seed: int, place: str) -> int:
    """The key of a named stream."""
    for letter in place.encode():
        words = draw(seed, len(place), letter)
        seed = words[1] << 32 | words[0]
    return seed


def unit(word: int) -> float:
    return ((word >> 9) + 0.5) / 2**23


def normal_numbers(seed: int, place: str, position: int, count: int) -> list[float]:
    key = stream(seed, place)
    uniform = [[unit(word) for word in draw(key, position, index)] for index in range(count)]
    return [math.sqrt(-2 * math.log(u)) * math.cos(2 * math.pi * v) for u, v, _, _ in uniform]
