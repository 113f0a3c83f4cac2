"""Importers of odds files and bet logs, declared on top of `tabular` and `markets`."""
