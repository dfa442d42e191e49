import gzip
import json

import numpy as np
import pytest
from PIL import Image
from scipy import stats

from experiments import singular_gaussian
from experiments.__main__ import main
from experiments.datasets import Photo, load_digits, load_photos
from experiments.methods import score


def test_quick_run_draws_every_figure_and_table(tmp_path, capsys):
    main(["--quick", "--output", str(tmp_path)])
    figures = [f"figure-{number:02}" for number in range(1, 13)]
    for name in [*figures, "phase_transition", "before-after"]:
        with Image.open(tmp_path / f"{name}.png") as image:
            assert np.asarray(image.convert("L")).std() > 10, name
    for name in ("table-1", "table-j5"):
        table = (tmp_path / f"{name}.md").read_text(encoding="utf-8")
        assert all(
            words in table for words in ("| Adaptive |", "| SoftImpute |", "PMF is left out")
        )
        assert "nan" not in table
    assert "no PMF rows" in capsys.readouterr().err
    findings = json.loads((tmp_path / "findings.json").read_text(encoding="utf-8"))
    assert findings["unimodality"]["results"]["share with two modes, conditional"] == 0
    assert findings["denoising"]["results"]["NND"]["MSE over naive"] < 1


@pytest.mark.parametrize("option", ["--images", "--mnist", "--smurff"])
def test_a_wrong_path_stops_the_run_at_once(option, tmp_path, capsys):
    with pytest.raises(SystemExit):
        main([option, str(tmp_path / "absent"), "--output", str(tmp_path / "out")])
    assert "absent" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_folders_of_images_are_sets(tmp_path):
    ramp = np.arange(400).reshape(20, 20)
    for name, count in (("cats", 3), ("dogs", 1)):
        (tmp_path / name).mkdir()
        (tmp_path / name / "notes.txt").touch()
        for number in range(count):
            Image.fromarray((100 * ramp).astype(np.uint16)).save(tmp_path / name / f"{number}.PNG")
    photos = load_photos(tmp_path, side=20, most=2)
    assert [photo.group for photo in photos] == ["cats", "cats", "dogs"]
    np.testing.assert_allclose(photos[0].clean, ramp / 399)


def test_mnist_formats_agree(tmp_path):
    images = np.random.default_rng(0).integers(256, size=(3, 28, 28), dtype=np.uint8)
    header = np.array([2051, 3, 28, 28], ">u4").tobytes()
    (tmp_path / "idx.gz").write_bytes(gzip.compress(header + images.tobytes()))
    np.savez(tmp_path / "digits.npz", labels=np.arange(3), images=images)
    for name in ("idx.gz", "digits.npz"):
        np.testing.assert_array_equal(load_digits(tmp_path / name)[0], images / 255)


def test_interval_score_charges_width_and_misses():
    clean = np.array([[0.5, 1.5]])
    outcome = score(Photo("", clean, clean, clean > 0), clean + 0.1, (0 * clean, 0 * clean + 1), 0)
    assert (outcome.mse, outcome.interval_score, outcome.coverage) == pytest.approx((0.01, 6, 0.5))


def test_singular_gaussian_sampler_against_importance_sampling(monkeypatch):
    monkeypatch.setattr(singular_gaussian, "PRIOR_SHAPE", 3.0)
    monkeypatch.setattr(singular_gaussian, "PRIOR_RATE", 6.0)
    data = np.array([[1.5, -0.5, np.nan, 1.0], [1.0, 0.5, 1.2, 0.0], [np.nan, -1.5, 0.3, 0.8]])
    rng, count = np.random.default_rng(0), 100_000
    left, _, right = np.linalg.svd(rng.normal(size=(count, 3, 4)), full_matrices=False)
    values = rng.normal(size=(count, 1, 2)) * np.sqrt(6 / rng.gamma(3, size=(count, 1, 1)))
    prior = (left[..., :2] * values) @ right[:, :2]
    weights = np.exp(-np.nansum((prior - data) ** 2, axis=(1, 2)) / (2 * 0.8**2))
    weights /= weights.sum()

    draws = singular_gaussian.sample(data, 2, 0.8, 12_500, rng)
    for power in (1, 2):
        expected = np.tensordot(weights, prior**power, 1)
        batches = (draws**power).reshape(50, -1, 3, 4).mean(axis=1)
        variance = (
            np.tensordot(weights**2, (prior**power - expected) ** 2, 1) + stats.sem(batches) ** 2
        )
        assert (np.abs(batches.mean(axis=0) - expected) < 4.5 * np.sqrt(variance)).all()
