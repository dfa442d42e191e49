"""Rerun the experiments of "A Probabilistic Basis for Low-Rank Matrix Learning"."""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

import psutil

from experiments import mixing, penalties, phase_transition, priors, showcase, tables, unimodality
from experiments.datasets import load_digits, load_photos
from experiments.study import Study

_PARTS = {
    "pairs": lambda study, inputs: priors.singular_value_pairs(study),
    "unimodality": lambda study, inputs: unimodality.run(study),
    "digits": lambda study, inputs: priors.digit_frequencies(study, *inputs.digits),
    "spectra": lambda study, inputs: priors.normal_product_spectra(study),
    "mixing": lambda study, inputs: mixing.run(study),
    "penalties": lambda study, inputs: penalties.run(study, inputs.photos),
    "completion": lambda study, inputs: tables.completion(study, inputs.photos, inputs.smurff),
    "denoising": lambda study, inputs: tables.denoising(study, inputs.photos, inputs.smurff),
    "recovery": lambda study, inputs: phase_transition.run(study.output, study.quick).name,
    "showcase": lambda study, inputs: showcase.run(study),
}


def main(arguments: list[str] | None = None) -> None:
    inputs = _read_inputs(arguments)
    study = Study(inputs.output, inputs.quick, 1 if inputs.quick else inputs.workers)
    if inputs.smurff is None:
        print("No --smurff was given, so the tables have no PMF rows.", file=sys.stderr)
    record, began = study.output / "findings.json", time.perf_counter()
    # A part that is run again replaces its own findings, as it does its own figures.
    findings = json.loads(record.read_bytes()) if record.exists() else {}
    for name in inputs.only:
        before = _cpu_seconds()
        results = _PARTS[name](study, inputs)
        findings[name] = {"CPU seconds": _cpu_seconds() - before, "results": results}
        print(f"{name}: {findings[name]['CPU seconds']:.0f} CPU seconds", file=sys.stderr)
        text = json.dumps(findings, indent=1, ensure_ascii=False, default=float)
        record.write_text(text, encoding="utf-8")
    print(f"Wrote {study.output} in {time.perf_counter() - began:.0f} s.")


def _read_inputs(arguments: list[str] | None) -> argparse.Namespace:
    """The options, and the data they name: a mistake in either shows before the long run starts."""
    parser = argparse.ArgumentParser(prog="python -m experiments", description=__doc__)
    add = parser.add_argument
    add("-o", "--output", type=Path, default=Path("build/paper"), help="default: build/paper")
    add("--quick", action="store_true", help="tiny runs that only show that everything works")
    add("--images", type=Path, help="a folder of images, or of folders that are one set each")
    add("--per-set", type=int, default=4, help="images to take from each set (default: 4)")
    add("--mnist", type=Path, help="train-images-idx3-ubyte, gzipped or not, or an .npz")
    add("--smurff", type=Path, help="a Python interpreter that has SMURFF, for the PMF rows")
    add("--only", nargs="+", choices=list(_PARTS), default=list(_PARTS), help="parts to run")
    add("--workers", type=int, default=-1, help="processes (default: one for each core)")
    inputs = parser.parse_args(arguments)
    if inputs.per_set < 1 or inputs.workers == 0:
        parser.error("--per-set and --workers must be at least 1.")
    try:
        side, most = (14, 1) if inputs.quick else (60, inputs.per_set)
        inputs.photos = load_photos(inputs.images, side, most)
        inputs.digits = load_digits(inputs.mnist)
        if (
            inputs.smurff
            and subprocess.run(
                [inputs.smurff, "-c", "import smurff"], capture_output=True
            ).returncode
        ):
            parser.error(f"{inputs.smurff} cannot import smurff.")
        inputs.output.mkdir(parents=True, exist_ok=True)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    return inputs


def _cpu_seconds() -> float:
    """Of this process, its live workers and its finished children."""
    process = psutil.Process()
    return sum(sum(each.cpu_times()[:4]) for each in (process, *process.children(recursive=True)))


if __name__ == "__main__":
    main()
