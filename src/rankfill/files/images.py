"""Pictures: reading their pixels and holes, and writing them back with all else as it was."""

from __future__ import annotations

import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, JpegImagePlugin, PngImagePlugin

from rankfill.arrays import Array
from rankfill.errors import InputError
from rankfill.files import limits, numbers
from rankfill.files.formats import family, writing

_JPEG, _TIFF = (".jpg", ".jpeg"), (".tif", ".tiff")
_ORIENTATION, _NO_DATA, _JPEG_YCBCR = 274, 42113, (7, 6)
_FLIPS = {2: (1,), 3: (0, 1), 4: (0,), 6: (1,), 7: (0, 1), 8: (0,)}
"""The axes that each EXIF orientation reverses. From 5 up it first swaps them."""
_PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"IDAT", b"IEND", b"tRNS", b"bKGD", b"hIST", b"sBIT")
_CODEC_TAGS = (270, 282, 283, 296, 305, 320, 347, 529, 530, 531, 532)
"""Tags that tifffile takes as arguments, and those of a palette or of JPEG compression."""


@dataclass(eq=False)
class _Stored:
    """A decoded file: its (height, width, samples) in their own type, the right way up."""

    samples: Array
    alpha: int | None
    orientation: int = 1
    no_data: tuple[str, ...] = ()
    portable: dict[str, Any] = field(default_factory=dict)
    """The colour profile, resolution and EXIF, as Pillow takes them."""
    chunks: list[Any] | None = None
    """Those of a PNG file."""
    tiff: dict[str, Any] | None = None
    """The arguments with which tifffile writes the same file."""

    def __post_init__(self) -> None:
        turned = np.atleast_3d(self.samples).swapaxes(0, int(self.orientation > 4))
        self.samples = np.flip(turned, _FLIPS.get(self.orientation, ()))
        self.bands = np.delete(np.arange(turned.shape[2]), [] if self.alpha is None else self.alpha)

    def turned_back(self, samples: Array) -> Array:
        flipped = np.flip(samples, _FLIPS.get(self.orientation, ()))
        return flipped.swapaxes(0, int(self.orientation > 4))


@dataclass(frozen=True, eq=False)
class Picture:
    path: Path
    pixels: Array
    """(height, width, bands) in the file's own type, without alpha."""
    missing: Array
    """(height, width, bands) bool."""
    stored: _Stored

    @cached_property
    def holes(self) -> Array:
        """(height, width) the pixels that lack any band."""
        return np.asarray(self.missing.any(axis=2))

    def values(self) -> Array:
        """(height, width, bands) float64 with NaN in the holes."""
        return np.where(self.missing, np.nan, self.pixels.astype(np.float64))

    def write(self, path: Path, channels: Array, everywhere: bool) -> None:
        """With (height, width, bands) `channels` in the holes, now opaque, or `everywhere`."""
        stored, pixels, opaque = self.stored, self.pixels.copy(), 1
        replaced = (self.missing | everywhere) & ~np.isnan(channels)
        new = channels[replaced]
        if pixels.dtype.kind != "f":
            least, opaque = np.iinfo(pixels.dtype).min, np.iinfo(pixels.dtype).max
            new = np.clip(np.rint(new), least, opaque)
            marked = numbers.are_markers(new, stored.no_data)  # Such a fill would read as a hole.
            new[marked] += np.where(new[marked] == opaque, -1, 1)
        pixels[replaced] = new
        samples = stored.samples.copy()
        samples[:, :, stored.bands] = pixels
        if stored.alpha is not None:
            samples[self.holes, stored.alpha] = opaque
        with writing(path) as file:
            _encode(file, path, samples, stored)

    def check_output(self, path: Path) -> None:
        if family(path) != "image":
            raise InputError(f"{path.name} is not an image. Name a .png, .tif or .jpg file.")
        dtype, bands, tiff = self.pixels.dtype, self.pixels.shape[2], self.stored.tiff
        plain = tiff is None or (bands, tiff["photometric"]) in ((1, 1), (3, 2))  # Grey or RGB.
        if not (plain and dtype in (np.uint8, np.uint16)) and path.suffix.lower() not in _TIFF:
            raise InputError(f"Only TIFF can hold these {dtype} bands. Name a .tif file.")
        with limits.refusing_damage(self.path, "an image whose tags can be kept"):
            _encode(io.BytesIO(), path, self.stored.samples[:2, :2], self.stored)


def is_lossy(path: Path) -> bool:
    return path.suffix.lower() in _JPEG


def images_in(folder: Path) -> list[Path]:
    paths = [p for p in sorted(folder.iterdir()) if family(p) == "image" and p.name[0] != "."]
    if not paths:
        raise InputError(f"The folder {folder} holds no PNG, JPEG or TIFF image.")
    return paths


def read_picture(path: Path, mask: Path | None = None, markers: Sequence[str] = ()) -> Picture:
    """Holes are NaN, `markers`, the no-data value, and pixels transparent or white in `mask`."""
    stored = _decode(path)
    pixels = stored.samples[:, :, stored.bands]
    marked = numbers.are_markers(pixels, [*markers, *stored.no_data])
    if len(stored.bands) == 3 and pixels.dtype.kind != "f":  # Pure red is no hole, though 0 is.
        marked &= marked.all(axis=2, keepdims=True)
    missing = marked | ~np.isfinite(pixels)
    if stored.alpha is not None:
        missing |= stored.samples[:, :, [stored.alpha]] == 0
    if mask is not None:
        marked = _read_mask(mask)
        if marked.shape != pixels.shape[:2]:
            sizes = [f"{shape[1]} × {shape[0]}" for shape in (marked.shape, pixels.shape)]
            raise InputError(
                f"The mask {mask.name} has {sizes[0]} pixels and {path.name} has {sizes[1]}. Give "
                "a mask of the image's size."
            )
        missing |= marked[:, :, None]
    if missing.all():
        raise InputError(
            f"Every pixel of {path.name} is a hole: transparent, or white in the mask. Leave some."
        )
    return Picture(path, pixels, missing, stored)


def _read_mask(path: Path) -> Array:
    """Pixels nearer white than black; or the strokes, if they are painted on a clear layer."""
    stored = _decode(path)
    shade = stored.samples[:, :, stored.bands].max(axis=2)
    if stored.alpha is not None and np.ptp(stored.samples[:, :, stored.alpha]):
        shade = stored.samples[:, :, stored.alpha]
    white_is_zero = stored.tiff is not None and stored.tiff["photometric"] == 0
    return np.asarray((shade > shade.max() / 2) != white_is_zero)


def _decode(path: Path) -> _Stored:
    with limits.refusing_damage(path, "PNG, JPEG or TIFF"):
        return _from_tiff(path) if path.suffix.lower() in _TIFF else _from_png_or_jpeg(path)


def _check_size(path: Path, pixels: int, bands: int, frames: int) -> None:
    limits.check(path, pixels, limits.PIXELS, "pixels", 30 * bands)
    if frames > 1:
        raise InputError(f"{path.name} holds {frames} images. Give a folder with a file for each.")


def _from_png_or_jpeg(path: Path) -> _Stored:
    import imagecodecs  # Pillow would drop the low byte of 16-bit colour.

    raw = path.read_bytes()  # `Image.open` would apply its own limit, which is above ours.
    kind = PngImagePlugin.PngImageFile if raw[1:4] == b"PNG" else JpegImagePlugin.JpegImageFile
    with kind(io.BytesIO(raw)) as image:
        _check_size(path, image.width * image.height, 3, getattr(image, "n_frames", 1))
        exif, chunks = image.getexif(), None
        orientation = int(exif.pop(_ORIENTATION, 1))
        portable = {"exif": exif, **{name: image.info.get(name) for name in ("icc_profile", "dpi")}}
        if image.mode == "CMYK":
            del portable["icc_profile"]
        if image.format == "PNG":
            samples, chunks = imagecodecs.png_decode(raw), _chunks(raw)
        else:
            samples = np.asarray(image.convert("L" if image.mode == "L" else "RGB"))
    alpha = {2: 1, 4: 3}.get(np.atleast_3d(samples).shape[2])
    return _Stored(samples, alpha, orientation, (), portable, chunks)


def _chunks(png: bytes) -> list[tuple[bytes, bytes]]:
    """The type and content of each chunk that does not depend on how the pixels are stored."""
    file, found = io.BytesIO(png[8:]), list[tuple[bytes, bytes]]()
    while (head := file.read(8))[4:] not in (b"", b"IEND"):
        found.append((head[4:], file.read(int.from_bytes(head[:4]) + 4)[:-4]))
    return [chunk for chunk in found if chunk[0] not in _PIXEL_CHUNKS]


def _from_tiff(path: Path) -> _Stored:
    from tifffile import PHOTOMETRIC, TIFF, TiffFile

    with TiffFile(path) as file:
        page, count = file.pages.first, file.pages.first.samplesperpixel
        pages = islice(file.pages, 1000)  # Those of a damaged file can run in a circle.
        frames = page.imagedepth * sum(not other.aspage().is_reduced for other in pages)
        _check_size(path, page.imagelength * page.imagewidth, count, frames)
        samples, photometric, extra = page.asarray(), page.photometric, page.extrasamples
        samples = np.moveaxis(samples, 0, 2) if page.axes.startswith("S") else samples
        if photometric == PHOTOMETRIC.PALETTE:
            samples = (page.colormap.T >> 8).astype(np.uint8)[samples.astype(np.intp)]
        if photometric == PHOTOMETRIC.PALETTE or (page.compression, photometric) == _JPEG_YCBCR:
            photometric = PHOTOMETRIC.RGB
        skipped = {*TIFF.TAG_FILTERED, *_CODEC_TAGS}
        tiff = {
            "photometric": photometric,
            "planarconfig": 1 + page.axes.startswith("S") if count > 1 else None,
            "extrasamples": extra or None,
            "compression": None if page.compression == 1 else "zlib",
            "byteorder": file.byteorder,
            "description": page.description.encode() or None,
            "software": page.software.encode() or False,
            "resolution": page.resolution,
            "resolutionunit": page.resolutionunit,
            "extratags": [tag.astuple() for tag in page.tags if tag.code not in skipped],
        }
        alphas = (count - len(extra) + at for at, kind in enumerate(extra) if kind in (1, 2))
        return _Stored(
            samples * np.uint8(255) if samples.dtype == bool else samples,
            next(alphas, None),
            int(page.tags.valueof(_ORIENTATION, 1)),
            tuple(str(page.tags.valueof(_NO_DATA, "")).split()),
            {"icc_profile": page.iccprofile},
            tiff=tiff,
        )


def _encode(file: Any, path: Path, samples: Array, stored: _Stored) -> None:
    """A file of the format that was read keeps its orientation, and another is upright."""
    from imagecodecs import png_encode
    from tifffile import imwrite

    portable = {name: value for name, value in stored.portable.items() if value}
    if is_lossy(path):
        narrow = np.rint(samples[:, :, stored.bands] / 257 ** (samples.itemsize - 1)).astype("u1")
        image = Image.fromarray(narrow if narrow.shape[2] > 1 else narrow[:, :, 0])
        image.save(file, "JPEG", quality=98, subsampling=0, **portable)
    elif path.suffix.lower() in _TIFF:
        options = stored.tiff or {
            "photometric": "rgb" if samples.shape[2] > 2 else "minisblack",
            "extrasamples": stored.alpha and ["unassalpha"],
            "iccprofile": portable.get("icc_profile"),
            "resolution": portable.get("dpi"),
        }
        samples = stored.turned_back(samples) if stored.tiff else samples
        samples = np.moveaxis(samples, 2, 0) if options.get("planarconfig") == 2 else samples
        grey = stored.samples.shape[2] == 1
        imwrite(file, samples[:, :, 0] if grey else samples, metadata=None, **options)
    else:
        Image.new("L", (1, 1)).save(model := io.BytesIO(), "PNG", **portable)
        own = stored.chunks is not None
        png = png_encode(np.ascontiguousarray(stored.turned_back(samples) if own else samples))
        file.write(png[:33])  # The signature and the header.
        for kind, content in (stored.chunks or []) if own else _chunks(model.getvalue()):
            PngImagePlugin.putchunk(file, kind, content)
        file.write(png[33:])
