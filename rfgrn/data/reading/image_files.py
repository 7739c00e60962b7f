"""Decoding image files to one size, with Pillow."""

import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from rfgrn.data.images import as_images
from rfgrn.data.reading import checks
from rfgrn.errors import InputError

MAX_IMAGE_PIXELS = 80_000_000

# Pillow reads more, but some of the rest, such as EPS, are programs.
_DECODERS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
_LONGEST_SIDE = 128  # photographs are shrunk to this, or a few thousand would fill the memory
_TWELVE_BIT_WHITE = 16  # of 255, as a 16-bit file that holds 12 bits comes out
_QUARTER_TURNS = (5, 6, 7, 8)  # the EXIF orientations that swap width and height


def read_images(root: Path, files: list[Path]) -> tuple[np.ndarray, list[str]]:
    """All images at the commonest size, in colour unless all are grey, and notes on what that lost."""
    sizes, mode = Counter[tuple[int, int]](), "L"
    n_pixels, stored_bytes = 0, sum(file.stat().st_size for file in files)
    for file in files:
        with _opened(root, file) as image:
            checks.check_expansion(n_pixels := n_pixels + image.width * image.height, stored_bytes)
            if image.format == "TIFF":
                image.load()  # Pillow turns these itself, and drops their orientation only on loading
            turned = image.getexif().get(ExifTags.Base.Orientation) in _QUARTER_TURNS
            sizes[image.size[::-1] if turned else image.size] += 1
            mode = mode if image.mode != "P" and Image.getmodebase(image.mode) == "L" else "RGB"
    commonest = max(sizes, key=lambda size: (sizes[size], size))
    width, height = (max(1, round(side * min(1, _LONGEST_SIDE / max(commonest)))) for side in commonest)
    checks.check_memory(4 * len(files) * len(mode) * height * width)
    pixels = np.empty((len(files), len(mode), height, width), np.uint8)
    for row, file in enumerate(files):
        with _opened(root, file) as image:
            image.draft(None, (2 * max(width, height),) * 2)  # JPEG decodes faster at a reduced scale
            fitted = ImageOps.fit(_eight_bit(ImageOps.exif_transpose(image), mode), (width, height))
            pixels[row] = np.atleast_3d(np.asarray(fitted)).transpose(2, 0, 1)
    others = len(files) - sizes[width, height]
    notes = (
        [f"Scaled and cropped {others:,} of {len(files):,} images to {width} × {height}."] if others else []
    )
    if pixels.max() <= _TWELVE_BIT_WHITE:
        notes.append(f"No pixel is over {pixels.max()} of 255; scale 16-bit files so that white is 65,535.")
    return as_images(pixels), notes


def _eight_bit(image: Image.Image, mode: str) -> Image.Image:
    """`image` in `mode`, as a viewer shows it: Pillow alone clips deep pixels and ignores transparency."""
    if image.mode.startswith(("I", "F")):
        deep = np.asarray(image, np.float32) / (1 if image.mode == "F" else 65_535)
        image = Image.fromarray(np.rint(255 * as_images(deep[None, None])[0, 0]).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert(mode)


@contextmanager
def _opened(root: Path, file: Path) -> Iterator[Image.Image]:
    too_large = InputError(f"has over {MAX_IMAGE_PIXELS:,} pixels, which is the limit; scale it down")
    with checks.naming(file.relative_to(root)), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Pillow's, of large images and odd tags, do not name the file
        try:
            with Image.open(file, formats=_DECODERS) as image:
                if image.width * image.height > MAX_IMAGE_PIXELS:
                    raise too_large
                yield image
        except Image.DecompressionBombError as error:
            raise too_large from error
