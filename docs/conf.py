"""The Sphinx configuration of the documentation site."""

project = "Salad"
copyright = "The Salad contributors, under the MIT licence"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_title = "Salad"

default_role = "literal"
myst_heading_anchors = 4
napoleon_google_docstring = False
napoleon_use_ivar = True
napoleon_use_rtype = False
autodoc_typehints = "none"  # the docstrings give the types
