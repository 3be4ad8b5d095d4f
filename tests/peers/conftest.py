import random
from importlib.resources import files

import pytest
import torch
from PIL import Image

SAMPLES = files("skimage") / "data"


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture
def report(request):
    """Keeps a measured figure for the summary."""
    return lambda text: request.node.user_properties.append(("measured", text))


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("measured")
    for result in terminalreporter.getreports("passed") + terminalreporter.getreports("failed"):
        for _, text in result.user_properties:
            terminalreporter.line(f"{result.head_line}: {text}")


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """JPEG and PNG, colour and grey; square, wide and tall; larger and smaller than a model's input."""
    folder = tmp_path_factory.mktemp("photos")
    Image.open(SAMPLES / "astronaut.png").crop((90, 0, 373, 511)).save(folder / "tall.jpg", quality=90)
    Image.open(SAMPLES / "coffee.png").resize((151, 97)).save(folder / "small.jpg", progressive=True)
    names = ["chelsea.png", "rocket.jpg", "retina.jpg", "motorcycle_left.png", "camera.png"]
    return [*(SAMPLES / name for name in names), *sorted(folder.iterdir())]


@pytest.fixture(scope="session")
def image_folder(tmp_path_factory):
    """Four classes, each of eight random crops of one photo."""
    folder = tmp_path_factory.mktemp("classes")
    chance = random.Random(0)
    sources = {"café": "coffee.png", "cat": "chelsea.png", "motor cycle": "motorcycle_left.png", "rocket": "rocket.jpg"}
    for name, source in sources.items():
        photo = Image.open(SAMPLES / source).convert("RGB")
        (folder / name).mkdir()
        for index in range(8):
            width, height = chance.randint(120, 280), chance.randint(120, 280)
            left, top = chance.randint(0, photo.width - width), chance.randint(0, photo.height - height)
            photo.crop((left, top, left + width, top + height)).save(folder / name / f"{index}.jpg", quality=90)
    return folder
