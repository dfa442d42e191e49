"""Photographs and digits, prepared as in the paper's appendices J.1 and J.2."""

from __future__ import annotations

import gzip
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import numpy as np
from PIL import Image

NOISE = 0.1

# Sample images that scikit-image and scikit-learn install. The figures show the first of each set,
# and those four are CC0 or in the public domain.
_SAMPLES = {
    "scenes": ["rocket.jpg", "coffee.png", "clock_motion.png", "china.jpg"],
    "portraits": ["astronaut.png", "camera.png", "chelsea.png", "flower.jpg"],
    "textures": ["brick.png", "grass.png", "gravel.png", "text.png"],
    "science": ["retina.jpg", "hubble_deep_field.jpg", "ihc.png", "coins.png"],
}


@dataclass(frozen=True, eq=False)
class Photo:
    group: str
    clean: np.ndarray
    noisy: np.ndarray
    seen: np.ndarray

    def data(self, task: str) -> np.ndarray:
        """What a method is given for "denoising" or for "completion"."""
        return self.noisy if task == "denoising" else np.where(self.seen, self.noisy, np.nan)


def sample_path(name: str) -> Path:
    home = "sklearn.datasets.images" if name in ("china.jpg", "flower.jpg") else "skimage.data"
    return Path(str(files(home) / name))


def load_photos(folder: Path | None, side: int, most: int) -> list[Photo]:
    """Up to `most` images of each set. Each folder under `folder` that holds images is a set."""
    rng = np.random.default_rng(0)
    if folder is None:
        sets = {group: list(map(sample_path, names[:most])) for group, names in _SAMPLES.items()}
    else:
        sets = _image_sets(folder, most, rng)
    photos = []
    for group, paths in sets.items():
        for path in paths:
            clean = red_channel(path, side)
            noisy = clean + NOISE * rng.standard_normal(clean.shape)
            photos.append(Photo(group, clean, noisy, rng.random(clean.shape) < 0.5))
    return photos


def _image_sets(folder: Path, most: int, rng: np.random.Generator) -> dict[str, list[Path]]:
    sets: dict[str, list[Path]] = {}
    for path in sorted(folder.rglob("[!.]*")):
        if path.suffix.lower() in (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp"):
            first, *deeper = path.relative_to(folder).parts
            sets.setdefault(first if deeper else folder.resolve().name, []).append(path)
    if not sets:
        raise ValueError(f"{folder} holds no images.")
    return {
        group: [paths[place] for place in sorted(rng.permutation(len(paths))[:most])]
        for group, paths in sets.items()
    }


def red_channel(path: Path, side: int) -> np.ndarray:
    """The image's red (or only) channel at `side` × `side`, stretched to [0, 1]."""
    with Image.open(path) as image:
        deep = image.mode.startswith(("I", "F"))  # Conversion to RGB would clip these at 255.
        channel = image.convert("F") if deep else image.convert("RGB").getchannel("R")
        values = np.asarray(channel.resize((side, side)), dtype=np.float64)
    return (values - values.min()) / (np.ptp(values) or 1.0)


def load_digits(path: Path | None) -> tuple[np.ndarray, str]:
    """(count, side, side) digits and their name: MNIST from `path`, else scikit-learn's 8 × 8."""
    if path is None:
        from sklearn.datasets import load_digits as small_digits

        return small_digits().images / 16, "scikit-learn's digits"
    if path.suffix == ".npz":
        with np.load(path) as archive:
            stacks = [array for array in archive.values() if array.ndim == 3]
    else:
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        magic, *shape = np.frombuffer(content[:16].ljust(16), ">u4").tolist()
        stacks = (
            [np.frombuffer(content, np.uint8, offset=16).reshape(shape)] if magic == 2051 else []
        )
    if not stacks:
        raise ValueError(f"{path} is neither an IDX file of images nor an .npz with a 3-D array.")
    return np.concatenate(stacks) / 255, "MNIST"
