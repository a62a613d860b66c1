"""Sphinx's settings: `sphinx-build -W docs site`."""

import fastlin

project = "fastlin"
release = fastlin.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 3
autodoc_typehints = "none"
autodoc_default_options = {"members": True, "inherited-members": True}
napoleon_use_param = False  # the types are prose, and name nothing to link to
napoleon_custom_sections = [("Attributes", "params_style")]
