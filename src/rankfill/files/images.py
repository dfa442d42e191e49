"""Pictures: reading their pixels and holes, the planes that are modelled, and writing them back."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from rankfill.arrays import Array
from rankfill.atomic import replacing
from rankfill.errors import InputError
from rankfill.files import limits
from rankfill.files.formats import family

OPPONENTS = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])
"""Red, green and blue to brightness and two colour differences.

The channels of a photograph share nearly all their detail, so modelled apart each would find it
again in its own noise. The rotation is orthonormal: noise keeps its size and stays independent.
"""

_JPEG, _TIFF = (".jpg", ".jpeg"), (".tif", ".tiff")
_PNG_DEPTH_BYTE = 24
_KEPT = ("icc_profile", "dpi", "exif")


@dataclass(frozen=True, eq=False)
class Picture:
    path: Path
    pixels: Array
    """(height, width, 1 or 3) in the file's own type."""
    holes: Array
    """(height, width) bool."""
    has_alpha: bool
    metadata: dict[str, Any]

    @cached_property
    def rotation(self) -> Array:
        """(planes, channels). Grey that is stored as colour has one plane."""
        if self.pixels.shape[2] == 1:
            return np.ones((1, 1))
        seen = self.pixels[~self.holes]
        return OPPONENTS if (seen != seen[:, :1]).any() else np.full((1, 3), 1 / 3)

    def planes(self) -> list[Array]:
        """The (height, width) matrices to model, with NaN in the holes."""
        planes = self.pixels @ self.rotation.T
        planes[self.holes] = np.nan
        return list(np.moveaxis(planes, 2, 0))

    def channels(self, planes: Sequence[Array]) -> Array:
        """(height, width, channels) floats from estimates of the planes."""
        back = OPPONENTS if len(planes) == 3 else np.ones((1, self.pixels.shape[2]))
        return np.asarray(np.stack(planes, axis=2) @ back)

    def spread(self, planes: Sequence[Array]) -> Array:
        """As `channels` for the planes' errors, which are independent and so add in squares."""
        weights = OPPONENTS**2 if len(planes) == 3 else np.ones((1, self.pixels.shape[2]))
        return np.asarray(np.sqrt(np.stack(planes, axis=2) ** 2 @ weights))

    def write(self, path: Path, channels: Array, everywhere: bool) -> None:
        """With `channels` in the holes, or `everywhere`. The result is opaque."""
        pixels = self.pixels
        if pixels.dtype.kind != "f":
            span = np.iinfo(pixels.dtype)
            channels = np.clip(np.rint(channels), span.min, span.max)
        replaced = (self.holes | everywhere)[:, :, None] & ~np.isnan(channels)
        pixels = np.where(replaced, channels, pixels).astype(pixels.dtype)
        if self.has_alpha and path.suffix.lower() not in _JPEG:
            opaque = 1 if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max
            pixels = np.dstack([pixels, np.full(self.holes.shape, opaque, pixels.dtype)])
        with replacing(path) as draft:
            _encode(draft, pixels, self.metadata)

    def check_output(self, path: Path) -> None:
        if family(path) != "image":
            raise InputError(f"{path.name} is not an image. Name a .png, .tif or .jpg file.")
        if self.pixels.dtype not in (np.uint8, np.uint16) and path.suffix.lower() not in _TIFF:
            raise InputError(f"Only TIFF can hold {self.pixels.dtype} pixels. Name a .tif file.")


def is_lossy(path: Path) -> bool:
    return path.suffix.lower() in _JPEG


def images_in(folder: Path) -> list[Path]:
    paths = [p for p in sorted(folder.iterdir()) if family(p) == "image" and p.name[0] != "."]
    if not paths:
        raise InputError(f"The folder {folder} holds no PNG, JPEG or TIFF image.")
    return paths


def read_picture(path: Path, mask: Path | None = None) -> Picture:
    """Holes are the wholly transparent pixels, NaN, and those that are white in `mask`."""
    pixels, alpha, metadata = _decode(path)
    holes = np.asarray(~np.isfinite(pixels).all(axis=2))
    if alpha is not None:
        holes |= alpha == 0
    if mask is not None:
        marked = _read_mask(mask)
        if marked.shape != holes.shape:
            sizes = [f"{width} × {height}" for height, width in (marked.shape, holes.shape)]
            raise InputError(
                f"The mask {mask.name} has {sizes[0]} pixels and {path.name} has {sizes[1]}. Give "
                "a mask of the image's size."
            )
        holes |= marked
    if holes.all():
        raise InputError(
            f"Every pixel of {path.name} is a hole: transparent, or white in the mask. Leave some."
        )
    return Picture(path, pixels, holes, alpha is not None, metadata)


def _read_mask(path: Path) -> Array:
    """Pixels nearer white than black; or the strokes, if they are painted on a clear layer."""
    pixels, alpha, _ = _decode(path)
    shade = pixels.max(axis=2) if alpha is None or alpha.min() == alpha.max() else alpha
    return np.asarray(shade > shade.max() / 2)


@contextmanager
def _decoding(path: Path) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # Pillow's, on size: our limit is lower.
            yield
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise InputError(
            f"{path.name} is far over the limit of {limits.PIXELS:,} pixels."
        ) from error
    except Exception as error:  # Each codec has its own errors for a damaged file.
        raise InputError(f"{path} cannot be read as PNG, JPEG or TIFF: {error}") from error


def _decode(path: Path) -> tuple[Array, Array | None, dict[str, Any]]:
    """(height, width, 1 or 3) pixels the right way up, their alpha if any, and what to keep."""
    with _decoding(path):
        deep = _deep_tiff(path) if path.suffix.lower() in _TIFF else None
        pixels, metadata = deep or _by_pillow(path)
    pixels = np.atleast_3d(pixels)
    if pixels.shape[2] in (2, 4):
        return pixels[:, :, :-1], pixels[:, :, -1], metadata
    return pixels, None, metadata


def _by_pillow(path: Path) -> tuple[Array, dict[str, Any]]:
    with Image.open(path, formats=["PNG", "JPEG", "TIFF"]) as file:
        limits.check(path, file.width * file.height, limits.PIXELS, "pixels", 100)
        if file.format != "MPO":  # A camera's JPEG with a preview inside.
            _check_single(path, getattr(file, "n_frames", 1))
        if file.format == "PNG" and (raw := path.read_bytes())[_PNG_DEPTH_BYTE] == 16:
            import imagecodecs  # Pillow would drop the low byte of 16-bit colour.

            return imagecodecs.png_decode(raw), {}
        image = ImageOps.exif_transpose(file)
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    metadata = {name: image.info[name] for name in _KEPT if image.info.get(name)}
    if image.mode in ("CMYK", "LAB"):
        metadata.pop("icc_profile", None)
    if image.mode not in ("I", "F") and not image.mode.startswith("I;"):
        image = image.convert(mode + "A" * image.has_transparency_data)
    return np.asarray(image), metadata


def _deep_tiff(path: Path) -> tuple[Array, dict[str, Any]] | None:
    """A TIFF of more than 8 bits a sample, which Pillow would narrow or refuse."""
    import tifffile

    with tifffile.TiffFile(path) as file:
        page = file.pages.first
        if page.bitspersample <= 8:
            return None
        limits.check(path, page.imagelength * page.imagewidth, limits.PIXELS, "pixels", 100)
        _check_single(path, sum(not other.aspage().is_reduced for other in file.pages))
        samples = {tifffile.PHOTOMETRIC.MINISBLACK: (1, 2), tifffile.PHOTOMETRIC.RGB: (3, 4)}
        if page.samplesperpixel not in samples.get(page.photometric, ()) or page.imagedepth > 1:
            raise InputError(f"{path.name} is neither grey (black at zero) nor RGB. Convert it.")
        pixels = page.asarray()
        metadata = {
            "resolution": page.resolution,
            "resolutionunit": page.resolutionunit,
            "icc_profile": page.iccprofile,
            "orientation": page.tags.valueof("Orientation", 1),
        }
        return (np.moveaxis(pixels, 0, 2) if page.axes.startswith("S") else pixels), metadata


def _check_single(path: Path, frames: int) -> None:
    if frames > 1:
        raise InputError(
            f"{path.name} holds {frames} images. Put each in its own file, in a folder."
        )


def _encode(path: Path, pixels: Array, metadata: dict[str, Any]) -> None:
    suffix, channels = path.suffix.lower(), pixels.shape[2]
    pixels = np.ascontiguousarray(pixels[:, :, 0] if channels == 1 else pixels)
    if pixels.dtype == np.uint16 and suffix in _JPEG:
        pixels = np.rint(pixels / 257).astype(np.uint8)
    if pixels.dtype == np.uint8:
        kept = {name: metadata[name] for name in _KEPT if metadata.get(name)}
        finest: dict[str, Any] = {"quality": 98, "subsampling": 0} if suffix in _JPEG else {}
        Image.fromarray(pixels).save(path, **kept, **finest)
    elif suffix in _TIFF:
        import tifffile

        tifffile.imwrite(
            path,
            pixels,
            photometric="rgb" if channels > 2 else "minisblack",
            extrasamples=["unassalpha"] if channels in (2, 4) else None,
            resolution=metadata.get("resolution"),
            resolutionunit=metadata.get("resolutionunit"),
            iccprofile=metadata.get("icc_profile"),
            extratags=[("Orientation", "H", 1, int(metadata.get("orientation", 1)), True)],
            metadata=None,
        )
    else:
        import imagecodecs

        path.write_bytes(imagecodecs.png_encode(pixels))
