"""Memory limits, and writes that fail."""

import errno
from pathlib import Path

import pytest

from rankfill.atomic import replacing
from rankfill.data import memory

GIB = 2**30


@pytest.mark.parametrize(
    ("memberships", "files"),
    [
        ("0::/slurm/job/step", {"slurm/job/memory.max": GIB, "slurm/job/step/memory.max": "max"}),
        ("0::/", {"memory.max": GIB}),
        ("5:cpu:/a\n4:memory:/a/b\n0::/", {"memory/a/memory.limit_in_bytes": GIB}),
        ("4:memory:/docker/unseen", {"memory/memory.limit_in_bytes": GIB}),
    ],
    ids=["nested v2", "container v2", "nested v1", "container v1"],
)
def test_control_groups_limit_the_memory(tmp_path, monkeypatch, memberships, files):
    for name, content in {"cgroup": memberships, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(memory, "_MEMBERSHIPS", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    assert memory._cgroup_limits() == [GIB]
    assert memory.available() < GIB


def test_a_result_that_cannot_replace_its_target_is_kept(tmp_path, monkeypatch):
    def locked(self, target):
        raise PermissionError(errno.EACCES, "Access is denied")

    (path := tmp_path / "out.csv").write_text("earlier")
    monkeypatch.setattr(Path, "replace", locked)
    with pytest.raises(PermissionError) as caught, replacing(path) as draft:
        draft.write_text("new")
    (kept,) = set(tmp_path.iterdir()) - {path}
    assert (path.read_text(), kept.read_text()) == ("earlier", "new")
    assert not kept.name.startswith(".")
    assert str(path) in str(caught.value)
    assert str(kept) in str(caught.value)


def test_a_failed_write_names_its_path_and_leaves_nothing(tmp_path):
    with (
        pytest.raises(OSError, match=r"out\.csv .*No space"),
        replacing(tmp_path / "out.csv") as at,
    ):
        at.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert not list(tmp_path.iterdir())
