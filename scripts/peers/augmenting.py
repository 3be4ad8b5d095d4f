"""torchvision's and timm's own augmentations, whose random generators are replaced by Lockstep's draws."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from timm.data import FastCollateMixup, auto_augment, rand_augment_transform
from torch import Tensor
from torchvision import transforms
from torchvision.transforms import functional

import philox

# Lockstep's order of RandAugment's operations, as places in timm's list.
RAND_AUGMENT_ORDER = [11, 12, 13, 14, 3, 9, 7, 8, 10, 4, 5, 0, 1, 2, 6]


def below(count: int, word: int) -> int:
    return word * count >> 32


@contextmanager
def scripted(**answers: tuple[object, Iterable[Any]]) -> Iterator[None]:
    """Makes each named function of an object give these answers in turn. An answer may be a function of the call."""
    with ExitStack() as stack:
        for name, (owner, script) in answers.items():

            def answer(*arguments: object, pending: Iterator[Any] = iter(script), **_: object) -> object:  # noqa: B008
                value = next(pending)
                return value(*arguments) if callable(value) else value

            stack.enter_context(patch.object(owner, name, answer))
        yield


def uniform_draw(word: int) -> Callable[..., torch.Tensor]:
    """Stands in for Tensor.uniform_, in f64."""
    return lambda _, low, high: torch.tensor(
        float(low) + (float(high) - float(low)) * philox.unit(word), dtype=torch.float64
    )


def integer_draw(word: int) -> Callable[..., torch.Tensor]:
    """Stands in for torch.randint, whose bound is its last number."""
    return lambda *given: torch.tensor([below([each for each in given if isinstance(each, int)][-1], word)])


class Draws:
    """Those of one position in the stream of samples."""

    def __init__(self, position: int, seed: int = 0, place: str = "augment") -> None:
        self.key, self.position = philox.stream(seed, place), position

    def __getitem__(self, index: int) -> list[int]:
        return philox.draw(self.key, self.position, index)


def vertical_flip(image: Image.Image, draws: Draws) -> Image.Image:
    result: Image.Image = functional.vflip(image) if draws[0][3] % 2 else image
    return result


def color_jitter(image: Image.Image, draws: Draws, ranges: list[float]) -> Image.Image:
    order = torch.tensor(sorted(range(4), key=draws[17].__getitem__))
    amounts = [uniform_draw(word) for word, reach in zip(draws[18], ranges, strict=True) if reach]
    with scripted(randperm=(torch, [order]), uniform_=(Tensor, amounts)):
        result: Image.Image = transforms.ColorJitter(*ranges)(image)
    return result


def trivial_augment(image: Image.Image, draws: Draws, interpolation: str) -> Image.Image:
    operation, strength, sign, _ = draws[16]
    with scripted(randint=(torch, [integer_draw(operation), integer_draw(strength), torch.tensor([sign % 2])])):
        result: Image.Image = transforms.TrivialAugmentWide(interpolation=transforms.InterpolationMode(interpolation))(
            image
        )
    return result


def rand_augment(
    image: Image.Image, draws: Draws, interpolation: str, magnitude: int, mean: list[float]
) -> Image.Image:
    settings = {
        "img_mean": tuple(round(255 * each) for each in mean),
        "interpolation": Image.Resampling[interpolation.upper()],
    }
    operations = rand_augment_transform(f"rand-m{magnitude}-mstd0.5-inc1", settings).ops
    for turn in range(2):
        (operation, skip, sign, _), (u, v, _, _) = draws[32 + 2 * turn], draws[33 + 2 * turn]
        normal = math.sqrt(-2 * math.log(philox.unit(u))) * math.cos(2 * math.pi * philox.unit(v))
        generator = vars(auto_augment)["random"]
        with scripted(random=(generator, [skip % 2, sign % 2]), gauss=(generator, [magnitude + normal / 2])):
            image = operations[RAND_AUGMENT_ORDER[below(15, operation)]](image)
    return image


def erase(image: Tensor, draws: Draws, probability: float) -> Tensor:
    """`image` is normalized, [C, H, W]."""
    attempts = [draws[21 + attempt] for attempt in range(10)]
    used = []

    def sizes() -> Iterator[Any]:
        for words in attempts:
            used.append(words)
            yield from map(uniform_draw, words[:2])

    corner = (integer_draw(used[-1][place]) for place in (2, 3))
    with scripted(rand=(torch, [philox.unit(draws[20][0])]), uniform_=(Tensor, sizes()), randint=(torch, corner)):
        result: Tensor = transforms.RandomErasing(probability)(image)
    return result


def mix_pair(
    images: list[NDArray[np.uint8]], labels: list[int], draws: Draws, **options: float
) -> tuple[Tensor, Tensor]:
    """Mixes two images [C, H, W] as timm's loader mixes a batch of two. Returns them and their targets."""
    (choice, u, v, _), (down, across, _, _) = draws[0], draws[1]

    def beta(alpha: float, _: float) -> float:
        t = math.sqrt(min(philox.unit(u) ** (-1 / alpha), 1e100) - 1) * math.cos(2 * math.pi * philox.unit(v))
        return (1 + t / math.sqrt(1 + t * t)) / 2

    centre = [lambda _, high: below(high, down), lambda _, high: below(high, across)]
    with scripted(rand=(np.random, [0, 1 - choice % 2]), beta=(np.random, [beta]), randint=(np.random, centre)):
        mixed: tuple[Tensor, Tensor] = FastCollateMixup(**options)(list(zip(images, labels, strict=True)))
    return mixed
