"""The default call on pictures, beside BM3D and biharmonic inpainting.

python -m benchmarks.pictures PICTURES.npz [--only noise holes scale] [--bm3d PYTHON]

The file holds 8-bit pictures, one a key. PYTHON is an interpreter that has the `bm3d` package.
PSNR is the mean over the pictures, with results clipped to 0-255. Times are CPU seconds on one
thread, of the fit and its result together. Flat and textured pixels are the lowest and highest
third of each clean picture by its variance in 7 × 7 windows.
"""

import argparse
import os
import resource
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage
from skimage.restoration import inpaint_biharmonic

import rankfill as rf

BM3D = """
import sys, time, bm3d, numpy as np
profile = bm3d.BM3DProfile()
profile.num_threads = 1
noisy, started = list(np.load(sys.argv[1]).values()), time.process_time()
results = [255 * bm3d.bm3d(picture / 255, float(sys.argv[2]) / 255, profile) for picture in noisy]
print(time.process_time() - started)
np.savez(sys.argv[1], *results)
"""


def psnr(results, pictures):
    errors = [np.mean((r.clip(0, 255) - p) ** 2) for r, p in zip(results, pictures, strict=True)]
    return np.mean(10 * np.log10(255**2 / np.array(errors)))


def timed(function, *lists):
    started = time.process_time()
    results = [function(*arguments) for arguments in zip(*lists, strict=True)]
    return results, time.process_time() - started


def fitted(pictures, answer, **options):
    def run(picture):
        fit = rf.fit(picture, workers=1, **options)
        return fit, answer(fit)

    pairs, seconds = timed(run, pictures)
    return *zip(*pairs, strict=True), seconds


def coverage(fits, pictures, masks, of):
    """Of 90% intervals, as text."""
    held, thirds = [], []
    for fit, picture, mask in zip(fits, pictures, masks, strict=True):
        lower, upper = fit.interval(of=of)
        variance = ndimage.uniform_filter(picture**2, 7) - ndimage.uniform_filter(picture, 7) ** 2
        held.append(((lower <= picture) & (picture <= upper))[mask])
        thirds.append(np.digitize(variance, np.quantile(variance, [1 / 3, 2 / 3]))[mask])
    held, thirds = np.concatenate(held), np.concatenate(thirds)
    flat, textured = (held[thirds == third].mean() for third in (0, 2))
    return f"covers {held.mean():.1%} (flat {flat:.1%}, textured {textured:.1%})"


def with_noise(pictures, deviation):
    return [
        picture + deviation * np.random.default_rng([deviation, at]).standard_normal(picture.shape)
        for at, picture in enumerate(pictures)
    ]


def noise(pictures, options):
    for deviation in options.deviations:
        noisy, everywhere = with_noise(pictures, deviation), [picture >= 0 for picture in pictures]
        for label, given in (("known", deviation), ("unknown", None)):
            fits, results, seconds = fitted(noisy, rf.Fit.denoised, noise=given)
            print(
                f"noise {deviation}, {label}: {psnr(results, pictures):.2f} dB in {seconds:.1f} s, "
                + coverage(fits, pictures, everywhere, "signal")
            )
        if options.bm3d:
            with tempfile.TemporaryDirectory() as folder:
                np.savez(path := Path(folder) / "noisy.npz", *noisy)
                command = [options.bm3d, "-c", BM3D, path, str(deviation)]
                alone = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
                seconds = float(subprocess.check_output(command, env=alone))
                print(f"  BM3D: {psnr(np.load(path).values(), pictures):.2f} dB in {seconds:.1f} s")


def drawn_holes(kind, shape, rng):
    """Scratches of 1 to 3 pixels, lines of text, or 16 × 16 blocks over about a twentieth."""
    canvas = Image.new("L", shape[::-1])
    pen, size = ImageDraw.Draw(canvas), np.array(shape[::-1])
    if kind == "scratches":
        for _ in range(max(shape) // 16):
            pen.line((rng.random((2, 2)) * size).ravel().tolist(), 1, int(rng.integers(1, 4)))
    elif kind == "text":
        for top in range(0, shape[0], 28):
            letters = rng.choice(list("abcdefghijklmnopqrstuvwxyz    "), shape[1] // 6)
            pen.text((0, top), "".join(letters), 1, font_size=18)
    else:
        for _ in range(size.prod() // (20 * 16**2)):
            left, top = rng.integers(size - 16)
            pen.rectangle([left, top, left + 15, top + 15], 1)
    return np.array(canvas) > 0


def holes(pictures, options):
    for kind in options.holes:
        rng = np.random.default_rng(0)
        masks = [
            rng.random(picture.shape) < float(kind[:-1]) / 100
            if kind.endswith("%")
            else drawn_holes(kind, picture.shape, rng)
            for picture in pictures
        ]
        holed = [np.where(mask, np.nan, p) for p, mask in zip(pictures, masks, strict=True)]
        fits, results, seconds = fitted(holed, rf.Fit.completed)
        peer, peer_seconds = timed(inpaint_biharmonic, map(np.nan_to_num, holed), masks)
        print(
            f"{kind}: {psnr(results, pictures):.2f} dB in {seconds:.1f} s, "
            f"{coverage(fits, pictures, masks, 'value')}\n"
            f"  biharmonic: {psnr(peer, pictures):.2f} dB in {peer_seconds:.1f} s"
        )


def scale(pictures, options):
    """Wall times for the largest picture, and for it mirrored out to four times its sides."""
    small = max(pictures, key=np.size)
    large = np.pad(small, [(0, 3 * side) for side in small.shape], mode="symmetric")
    for label in ("noise 25", "50%"):
        for picture, workers in ((small, 1), (large, 1), (large, 2)):
            if label == "50%":
                data = np.where(
                    np.random.default_rng(0).random(picture.shape) < 0.5, np.nan, picture
                )
            else:
                (data,) = with_noise([picture], 25)
            started = time.perf_counter()
            rf.fit(data, workers=workers).denoised()
            seconds = time.perf_counter() - started
            print(f"{label}, {picture.shape}, {workers} workers: {seconds:.2f} s")
    print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")


def main():
    studies = {study.__name__: study for study in (noise, holes, scale)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", type=Path)
    parser.add_argument("--only", nargs="+", choices=studies, default=list(studies))
    parser.add_argument("--deviations", nargs="+", type=int, default=[15, 25, 50])
    parser.add_argument("--holes", nargs="+", default=["50%", "80%", "scratches", "text", "blocks"])
    parser.add_argument("--bm3d")
    options = parser.parse_args()
    with np.load(options.pictures) as file:
        pictures = [file[name].astype(float) for name in sorted(file)]
    warm = pictures[0][:64, :64]
    rf.fit(np.where(np.eye(64), np.nan, warm)[:, :, None]).completed()
    for name in options.only:
        studies[name](pictures, options)


if __name__ == "__main__":
    main()
