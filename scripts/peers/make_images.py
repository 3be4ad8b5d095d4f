"""Writes the images in tests/data/images, and what Pillow makes of them, for tests/image.

A line of expected.txt is a file, its upright height and width, a view, and the FNV-1a hash of the view's pixels. A view
is a crop (top, left, height, width), the resized height and width, a window, whether it is bicubic and whether flipped.
"""

import io
import random
import struct
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tifffile
from PIL import Image, ImageOps

FOLDER = Path(__file__).resolve().parents[2] / "tests" / "data" / "images"
ORIENTATION_TAG = 0x0112
# For each pass of an interlaced PNG, this lists the first column and row, and the steps across and down.
ADAM7 = [(0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2)]

Box = tuple[int, int, int, int]


class View(NamedTuple):
    crop: Box
    resized: tuple[int, int]
    window: Box
    bicubic: bool = False
    flip: bool = False


def noise(mode: str, width: int, height: int) -> Image.Image:
    """Returns random pixels, so that a pixel read from the wrong position changes the result."""
    count = len(Image.new(mode, (width, height)).tobytes())
    return Image.frombytes(mode, (width, height), random.Random(mode).randbytes(count))


def encode(image: Image.Image, kind: str, **options: object) -> bytes:
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def exif(orientation: int, endian: str = ">") -> bytes:
    tags = Image.Exif()
    tags.endian = endian
    tags[ORIENTATION_TAG] = orientation
    return bytes(tags.tobytes())


def png_chunk(kind: bytes, content: bytes) -> bytes:
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))


def interlaced_16_bit_png(width: int, height: int) -> bytes:
    """Builds a PNG that Pillow cannot write. Pillow reads only a sample's high byte, so the low byte repeats it."""
    draw = random.Random(0)
    rows = b"".join(
        b"\0" + bytes(byte for byte in draw.randbytes(3 * len(range(left, width, across))) for _ in range(2))
        for left, top, across, down in ADAM7
        for _ in range(top, height, down)
    )
    header = png_chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 16, 2, 0, 0, 1))
    return b"\x89PNG\r\n\x1a\n" + header + png_chunk(b"IDAT", zlib.compress(rows)) + png_chunk(b"IEND", b"")


def jpegs() -> dict[str, bytes]:
    photo, tiny = noise("RGB", 83, 53), noise("RGB", 7, 5)
    plain = encode(tiny, "JPEG")
    cmyk = encode(noise("CMYK", 43, 21), "JPEG")
    transform = cmyk.index(b"Adobe") + 11
    progressive = encode(noise("RGB", 211, 37), "JPEG", progressive=True, quality=50)
    return {
        "420.jpg": encode(photo, "JPEG", subsampling="4:2:0"),
        "422.jpg": encode(photo, "JPEG", subsampling="4:2:2"),
        "444.jpg": encode(photo, "JPEG", subsampling="4:4:4"),
        "restarts.jpg": encode(photo, "JPEG", restart_marker_blocks=2),
        "rotated.jpg": encode(photo, "JPEG", exif=exif(6)),
        "progressive.jpg": progressive,
        "grey.jpg": encode(noise("L", 43, 21), "JPEG"),
        "cmyk.jpg": cmyk,
        "ycck.jpg": cmyk[:transform] + b"\2" + cmyk[transform + 1 :],
        "dot.jpg": encode(noise("RGB", 1, 1), "JPEG"),
        "stray_bytes.jpg": plain.replace(b"\xff\xda", b"stray\xff\xda", 1),
        "trailing_data.jpg": plain + b"a camera's own notes",
        "bad_exif.jpg": encode(tiny, "JPEG", exif=b"Exif\0\0MM\0*\xff\xff\xff\xff"),
        "orientation_9.jpg": encode(tiny, "JPEG", exif=exif(9)),
    }


def pngs() -> dict[str, bytes]:
    palette = noise("P", 19, 13)
    palette.putpalette(noise("RGB", 256, 1).tobytes())
    plain = encode(noise("RGB", 7, 5), "PNG")
    return {
        "rgb.png": encode(noise("RGB", 37, 29), "PNG"),
        "transparent.png": encode(noise("RGBA", 19, 13), "PNG"),
        "grey_alpha.png": encode(noise("LA", 19, 13), "PNG"),
        "grey_1_bit.png": encode(noise("1", 19, 13), "PNG"),
        "grey_16_bit.png": encode(noise("I;16", 19, 13), "PNG"),
        "palette.png": encode(palette, "PNG", transparency=palette.tobytes()[0]),
        "interlaced_16_bit.png": interlaced_16_bit_png(19, 13),
        "gamma.png": plain[:33] + png_chunk(b"gAMA", struct.pack(">I", 100_000)) + plain[33:],
        "exif_last.png": plain[:-12] + png_chunk(b"eXIf", exif(8).removeprefix(b"Exif\0\0")) + plain[-12:],
        "column.png": encode(noise("L", 1, 64).resize((1, 20_000), Image.Resampling.NEAREST), "PNG"),
    }


def webps() -> dict[str, bytes]:
    # The encoder leaves a transparent border out of an animation's frame.
    framed = Image.new("RGBA", (19, 13))
    framed.paste(noise("RGB", 9, 7), (4, 2))
    return {
        "lossy.webp": encode(noise("RGB", 37, 29), "WEBP"),
        "transparent.webp": encode(noise("RGBA", 19, 13), "WEBP"),
        "lossless.webp": encode(noise("RGBA", 19, 13), "WEBP", lossless=True, exact=True),
        "animated.webp": encode(framed, "WEBP", lossless=True, save_all=True, append_images=[noise("RGB", 19, 13)]),
    }


def bmps() -> dict[str, bytes]:
    palette = noise("P", 19, 13)
    palette.putpalette(noise("RGB", 256, 1).tobytes())

    def by_hand(height: int, bits: int, extra: bytes, masks: bool, header_bytes: int = 40) -> bytes:
        """Builds a BMP that Pillow reads but does not write. `extra` is the masks or the palette."""
        rows = random.Random(bits).randbytes((19 * bits + 31) // 32 * 4 * abs(height))
        header = struct.pack("<IiiHHI20x", header_bytes, 19, height, 1, bits, 3 if masks else 0) + extra
        return b"BM" + struct.pack("<I4xI", 14 + len(header) + len(rows), 14 + len(header)) + header + rows

    return {
        "rgb.bmp": encode(noise("RGB", 19, 13), "BMP"),
        "palette.bmp": encode(palette, "BMP"),
        "1_bit.bmp": encode(noise("1", 19, 13), "BMP"),
        "4_bit_top_down.bmp": by_hand(-13, 4, noise("RGBA", 16, 1).tobytes(), masks=False),
        "555.bmp": by_hand(13, 16, b"", masks=False),
        "565.bmp": by_hand(13, 16, struct.pack("<3I", 0xF800, 0x7E0, 0x1F), masks=True),
        "transparent.bmp": by_hand(13, 32, struct.pack("<4I52x", 0xFF0000, 0xFF00, 0xFF, 0xFF000000), True, 108),
    }


def tiffs() -> dict[str, bytes]:
    def by_tifffile(pixels: np.ndarray, **options: object) -> bytes:
        file = io.BytesIO()
        tifffile.imwrite(file, pixels, metadata=None, **options)
        return file.getvalue()

    rgb = np.asarray(noise("RGB", 19, 21))
    palette = noise("P", 19, 13)
    palette.putpalette(noise("RGB", 256, 1).tobytes())
    return {
        "lzw.tif": encode(noise("RGB", 19, 13), "TIFF", compression="tiff_lzw", strip_size=200),
        "transparent.tif": encode(noise("RGBA", 19, 13), "TIFF"),
        "grey_alpha.tif": encode(noise("LA", 19, 13), "TIFF"),
        "palette.tif": encode(palette, "TIFF", tiffinfo={ORIENTATION_TAG: 3}),
        "fax.tif": encode(noise("1", 19, 13), "TIFF", compression="group4"),
        "grey_16_bit.tif": encode(noise("I;16", 19, 13), "TIFF"),
        "rotated.tif": encode(noise("RGB", 7, 5), "TIFF", tiffinfo={ORIENTATION_TAG: 6}),
        "tiles.tif": by_tifffile(rgb, tile=(16, 16), compression="zlib"),
        "planes.tif": by_tifffile(rgb.transpose(2, 0, 1), photometric="rgb", planarconfig="separate", rowsperstrip=8),
        "big_endian_16_bit.tif": by_tifffile(rgb.astype(np.uint16) * 257, byteorder=">"),
        "inverted.tif": by_tifffile(rgb[..., 0], photometric="miniswhite"),
    }


def oriented() -> dict[str, bytes]:
    tiny = noise("RGB", 7, 5)
    xmp = b'<rdf:Description tiff:Orientation="6"/>'
    files = {
        "xmp.jpg": encode(tiny, "JPEG", xmp=xmp),
        "xmp.webp": encode(tiny, "WEBP", xmp=xmp),
        "xmp_and_exif.jpg": encode(tiny, "JPEG", xmp=xmp, exif=exif(3)),
    }
    for suffix, kind in {"jpg": "JPEG", "png": "PNG", "webp": "WEBP"}.items():
        for tag in range(1, 9):
            files[f"orientation_{tag}.{suffix}"] = encode(tiny, kind, exif=exif(tag, "<>"[tag % 2]), optimize=True)
    return files


def decode(path: Path) -> Image.Image:
    image = ImageOps.exif_transpose(Image.open(path))
    if image.mode == "I;16":  # Pillow would clip it to 255, where Lockstep scales it.
        image = Image.fromarray(np.round(np.asarray(image) / 257).astype(np.uint8))
    rgba, white = image.convert("RGBA"), Image.new("RGB", image.size, "white")
    white.paste(rgba, mask=rgba)
    return white


def render(image: Image.Image, view: View) -> bytes:
    def corners(box: Box) -> Box:
        top, left, height, width = box
        return left, top, left + width, top + height

    resample = Image.Resampling.BICUBIC if view.bicubic else Image.Resampling.BILINEAR
    image = image.crop(corners(view.crop)).resize(view.resized[::-1], resample).crop(corners(view.window))
    return bytes((ImageOps.mirror(image) if view.flip else image).tobytes())


def random_view(draw: random.Random, height: int, width: int, longest: int) -> View:
    top, left = draw.randrange(height), draw.randrange(width)
    crop = (top, left, draw.randint(1, height - top), draw.randint(1, width - left))
    rows, columns = draw.randint(1, longest), draw.randint(1, longest)
    window = (draw.randint(-3, rows // 2), draw.randint(-3, columns // 2), rows, columns)
    return View(crop, (rows, columns), window, bicubic=draw.random() < 0.5, flip=draw.random() < 0.5)


def expectation(name: str, image: Image.Image, view: View) -> str:
    digest = 0x811C9DC5
    for level in render(image, view):
        digest = (digest ^ level) * 0x01000193 % 2**32
    numbers = [image.height, image.width, *view.crop, *view.resized, *view.window, view.bicubic, view.flip, digest]
    return f"{name} {' '.join(str(int(number)) for number in numbers)}\n"


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    lines = []
    for name, content in (jpegs() | pngs() | webps() | bmps() | tiffs() | oriented()).items():
        (FOLDER / name).write_bytes(content)
        image = decode(FOLDER / name)
        whole = (0, 0, image.height, image.width)
        draw = random.Random(name)
        count = 60 if name in ("420.jpg", "rgb.png") else 3
        views = [View(whole, whole[2:], whole), *(random_view(draw, *whole[2:], 40) for _ in range(count))]
        lines += [expectation(name, image, view) for view in views]
    (FOLDER / "expected.txt").write_text("".join(lines))


if __name__ == "__main__":
    main()
