"""Sphinx's settings for `make docs`. The site needs no server, and fetches nothing."""

import re

from docutils.nodes import SkipNode
from latex2mathml.converter import convert

import rankfill
from rankfill.cli import commands

INTERNAL = {
    *("infer", "infer_stack", "pose", "sampler_for", "specification"),
    *("drawn", "level_probabilities", "task", "by_column"),
    *("facts", "periods", "untreated_matrix"),
}
"""Members that other layers call, and users do not."""

project, release = "rankfill", rankfill.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
default_role, highlight_language = "code", "text"
smartquotes = False  # They would turn the -- of an option into a dash.
rst_epilog = "The examples use the names that :doc:`/python` defines."
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
autodoc_default_options = {"members": True, "member-order": "bysource"}
autodoc_typehints = "none"
napoleon_use_rtype = False
toc_object_entries_show_parents = "hide"

html_theme, html_title = "furo", "rankfill"
html_math_renderer = "mathml"
html_show_copyright = html_copy_source = False
html_static_path, html_css_files = ["site.css"], ["site.css"]


def write_inline_math(translator, node):
    translator.body.append(convert(node.astext()))
    raise SkipNode


def write_block_math(translator, node):
    translator.body.append(f'<div class="math">{convert(node.astext(), display="block")}</div>')
    raise SkipNode


def escape_equations(app, what, name, member, options, lines):
    """In a docstring, * and | belong to norms and absolute values, and are never markup."""
    for at, line in enumerate(lines):
        if not line.lstrip().startswith(">>>"):
            lines[at] = re.sub(r"(`[^`]*`)|[*|]", lambda found: found[1] or "\\" + found[0], line)


def skip_internal(app, what, name, member, skip, options):
    return (name in INTERNAL and member is not None) or None


def add_help_of_commands(app, page, source):
    if page == "reference/commands":
        text = commands.app.generate_docs(output_format="markdown", heading_level=1)
        source[0] += text[text.index("\n## rankfill ") :]  # The theme lists the commands itself.


def setup(app):
    app.add_html_math_renderer("mathml", (write_inline_math, None), (write_block_math, None))
    app.connect("autodoc-process-docstring", escape_equations, priority=400)
    app.connect("source-read", add_help_of_commands)
    app.connect("autodoc-skip-member", skip_internal)
