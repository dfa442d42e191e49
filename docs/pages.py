"""Runs a page of the manual from top to bottom, in the current folder.

That is every `python` block, in one namespace, and every `rankfill ...` line of the `sh` blocks.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

DOCS = Path(__file__).parent
BLOCK = re.compile(r"^```(\S*)[^\n]*\n(.*?)^```", re.DOTALL | re.MULTILINE)


def run_page(page):
    """Returns the names that its code has defined."""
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
    return namespace
