"""Runs the README and the manual: each page from top to bottom, in an empty folder.

That is every `python` block, in one namespace, and every `rankfill ...` line of the `sh` blocks.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)[^\n]*\n(.*?)^```", re.DOTALL | re.MULTILINE)


def run_page(page):
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "manual"}
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    for block in BLOCK.finditer(text):
        language, code = block.groups()
        if language == "python":  # Blank lines in front, so that a traceback names the page's line.
            lines_above = "\n" * text.count("\n", 0, block.start(2))
            exec(compile(lines_above + code, page, "exec"), namespace)
        elif language == "sh":
            for line in code.replace("\\\n", " ").splitlines():
                if line.startswith("rankfill "):
                    options = {"env": os.environ | {"PATH": path}, "capture_output": True}
                    done = subprocess.run(line, shell=True, text=True, **options)
                    assert done.returncode == 0, f"{line}\n{done.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_block_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_page(page)


@pytest.mark.parametrize("block", ["python\nassert 1 == 2", "sh\nrankfill no-such-command"])
def test_a_broken_block_is_noticed(block, tmp_path):
    (tmp_path / "page.md").write_text(f"Text.\n\n```{block}\n```\n")
    with pytest.raises(AssertionError):
        run_page(tmp_path / "page.md")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_within_the_project_lead_somewhere(page):
    prose = re.sub(r"`[^`]*`", "", BLOCK.sub("", page.read_text(encoding="utf-8")))
    targets = re.findall(r"\]\(([^)#:\s]+)(?:#[^)]*)?\)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
