"""`rankfill complete` and `rankfill denoise` on an image or a folder of images."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import rankfill
from rankfill.api.many import Failure
from rankfill.api.result import Fit
from rankfill.cli.arguments import build_model, fit_arguments
from rankfill.cli.describing import describe_fit, fit_record, was_interrupted
from rankfill.cli.options import Modelling, Outputs, Running, Source
from rankfill.cli.targets import check_outputs, numbered, written
from rankfill.cli.terminal import FAILED, INTERRUPTED, Summary
from rankfill.data.intake import take_in_picture
from rankfill.errors import InputError
from rankfill.files.images import Picture, images_in, is_lossy, read_picture
from rankfill.models.base import Model
from rankfill.phrases import counted, listed

_BATCH_PIXELS = 2**19
"""Images are fitted and written a batch at a time, since each fit holds its draws."""

_NO_HOLES_MEND = (
    "Make them transparent, or white in a --mask; to remove noise, use `rankfill denoise`."
)

Job = tuple[Picture, Outputs]


def picture_model(modelling: Modelling) -> Model:
    if modelling.bounds or modelling.below:
        raise InputError(
            "--bounds and --below do not apply to images, whose type sets their range."
        )
    return build_model(modelling, units="shared")


def fill_pictures(
    path: Path,
    outputs: Outputs,
    source: Source,
    modelling: Modelling,
    running: Running,
    denoise: bool,
) -> tuple[Summary, int]:
    model, arguments = picture_model(modelling), fit_arguments(modelling, running)
    if path.is_dir():
        return _Folder(path, outputs, source, denoise).run(model, arguments)
    mask = _mask_for(path, source.mask)
    check_outputs([(path, _with_ends(outputs))], [_upper_end(outputs)], [mask])
    picture = _checked(read_picture(path, mask, source.missing), outputs, needs_holes=not denoise)
    fit = rankfill.fit(take_in_picture(picture.values()), model, **arguments)
    if was_interrupted(fit, in_warmup=not outputs.overwrite):
        raise KeyboardInterrupt
    count = _write(picture, fit, outputs, denoise)

    height, width, bands = picture.pixels.shape
    colours = {1: "grey", 3: "colour"}.get(bands, f"{bands} bands")
    kind = f"{width} by {height}, {colours}, {picture.pixels.dtype}"
    summary = Summary(f"{_did(denoise, count)} of {path} ({kind})")
    describe_fit(summary, fit)
    summary.warnings += _lossy_warning([outputs], denoise)
    paths = [*written(_with_ends(outputs)), *filter(None, [_upper_end(outputs)])]
    summary.lines.append(("wrote", ", ".join(map(str, paths))))
    summary.record |= {"input": path, "filled": count, "outputs": paths}
    return summary, INTERRUPTED if was_interrupted(fit) else 0


class _Folder:
    """Each output is a folder, with a file for each image. One bad image costs no other."""

    def __init__(self, folder: Path, outputs: Outputs, source: Source, denoise: bool) -> None:
        self.folder, self.source, self.denoise, mask = folder, source, denoise, source.mask
        paths = [p for p in images_in(folder) if mask is None or not p.samefile(mask)]
        self.plans = {path: _inside(outputs, path) for path in paths}
        self.folders = written(replace(outputs, imputations=None))
        for target in self.folders:
            if target.is_file() or not target.resolve().parent.is_dir():
                raise InputError(
                    f"For a folder of images, {target} must be a folder or a new name."
                )
            target.mkdir(exist_ok=True)
        check_outputs(
            [(path, _with_ends(plan)) for path, plan in self.plans.items()],
            [_upper_end(plan) for plan in self.plans.values()],
            images_in(mask) if mask is not None and mask.is_dir() else [mask],
        )
        self.done: list[dict[str, Any]] = []
        self.failed: dict[str, str] = {}
        self.warnings = _lossy_warning(list(self.plans.values()), denoise)

    def run(self, model: Model, arguments: dict[str, Any]) -> tuple[Summary, int]:
        status, checkpoint = 0, arguments["checkpoint"]
        if checkpoint is not None:
            checkpoint.mkdir(exist_ok=True)
        for number, batch in enumerate(self._batches(arguments["device"] != "cpu")):
            own = {"checkpoint": checkpoint and checkpoint / str(number)}
            stack = [take_in_picture(picture.values()) for picture, _ in batch]
            results = rankfill.fit_many(stack, model, **arguments | own)
            finished = [self._finish(*pair) for pair in zip(batch, results, strict=True)]
            if not all(finished):
                status = INTERRUPTED
                break
        return self._summary(), status or (FAILED if self.failed else 0)

    def _batches(self, on_gpu: bool) -> Iterator[list[Job]]:
        batch: list[Job] = []
        for path, plan in self.plans.items():
            try:
                picture = read_picture(path, _mask_for(path, self.source.mask), self.source.missing)
                batch.append((_checked(picture, plan, needs_holes=False), plan))
            except InputError as error:
                self.failed[path.name] = str(error)
                continue
            pixels = sum(picture.pixels.size for picture, _ in batch)
            if len(batch) > 1 and pixels >= _BATCH_PIXELS * (16 if on_gpu else 1):
                yield batch
                batch = []
        if batch:
            yield batch

    def _finish(self, job: Job, fit: Fit | Failure) -> bool:
        """Write one image's outputs, or note why not. False if Ctrl-C left it undone."""
        picture, plan = job
        name = picture.path.name
        if isinstance(fit, Failure):
            if isinstance(fit.error, KeyboardInterrupt):
                return False
            self.failed[name] = str(fit.error)
            return True
        if was_interrupted(fit):
            return False
        count = _write(picture, fit, plan, self.denoise)
        self.done.append({"name": name, "filled": count, **fit_record(fit)})
        self.warnings += [f"{name}: {warning}" for warning in fit.warnings]
        return True

    def _summary(self) -> Summary:
        count = sum(image["filled"] for image in self.done)
        share = f"{len(self.done):,} of {counted(len(self.plans), 'image')}"
        summary = Summary(f"{_did(self.denoise, count)} in {share} of {self.folder}")
        if self.failed:
            summary.lines.append(("failed", listed(self.failed)))
        summary.lines.append(("wrote", ", ".join(map(str, self.folders))))
        summary.record = {
            "input": self.folder,
            "filled": count,
            "images": self.done,
            "failed": self.failed,
            "outputs": self.folders,
        }
        skipped = [f"{name} was skipped: {why}" for name, why in self.failed.items()]
        summary.warnings = self.warnings + skipped
        if self.done and count == 0:
            summary.warnings.append(f"The images have no holes. {_NO_HOLES_MEND}")
        return summary


def _inside(folders: Outputs, image: Path) -> Outputs:
    return replace(
        folders,
        output=folders.output and folders.output / image.name,
        intervals=folders.intervals and folders.intervals / image.name,
        report=folders.report and folders.report / f"{image.name}.html",
        save=folders.save and folders.save / f"{image.name}.fit",
    )


def _with_ends(outputs: Outputs) -> Outputs:
    """Intervals are two images: this names the lower one, and `_upper_end` the other."""
    return replace(outputs, intervals=outputs.intervals and numbered(outputs.intervals, "lower"))


def _upper_end(outputs: Outputs) -> Path | None:
    return outputs.intervals and numbered(outputs.intervals, "upper")


def _mask_for(image: Path, mask: Path | None) -> Path | None:
    if mask is None or not mask.is_dir():
        return mask
    for candidate in images_in(mask):
        if candidate.stem == image.stem:
            return candidate
    raise InputError(f"{mask} holds no mask named like {image.name}.")


def _checked(picture: Picture, outputs: Outputs, needs_holes: bool) -> Picture:
    for path in filter(None, (outputs.output, outputs.intervals)):
        picture.check_output(path)
    if needs_holes and not picture.holes.any():
        raise InputError(f"{picture.path.name} has no holes. {_NO_HOLES_MEND}")
    return picture


def _write(picture: Picture, fit: Fit, outputs: Outputs, denoise: bool) -> int:
    """Write every output of one image, and return the number of pixels that were set."""
    if outputs.save is not None:
        fit.save(outputs.save)
    if outputs.intervals is not None:
        ends = fit.interval(level=outputs.level, of="signal" if denoise else "value")
        for tag, end in zip(("lower", "upper"), ends, strict=True):
            picture.write(numbered(outputs.intervals, tag), end, denoise)
    if outputs.output is not None:
        if outputs.imputations is not None:
            for number, copy in enumerate(fit.imputations(outputs.imputations), 1):
                picture.write(numbered(outputs.output, number), copy, False)
        picture.write(outputs.output, fit.denoised() if denoise else fit.completed(), denoise)
    if outputs.report is not None:
        fit.report(outputs.report)
    return int(np.count_nonzero(picture.holes | denoise))


def _did(denoise: bool, count: int) -> str:
    return f"{'Denoised' if denoise else 'Filled'} {counted(count, 'pixel')}"


def _lossy_warning(plans: list[Outputs], denoise: bool) -> list[str]:
    if denoise or not any(plan.output and is_lossy(plan.output) for plan in plans):
        return []
    return ["JPEG changes every pixel slightly. PNG or TIFF would keep the observed ones exact."]
