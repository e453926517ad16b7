"""Sphinx's settings. `make docs` builds the manual."""

import tensorkg

project, release = "tensorkg", tensorkg.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme, html_show_copyright = "furo", False
default_role = "literal"  # docstrings mark code as Markdown does
myst_heading_anchors = 3
autodoc_typehints, autodoc_member_order = "none", "bysource"
napoleon_use_ivar = strip_signature_backslash = True  # the second keeps the _ of factors_
