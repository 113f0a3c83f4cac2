"""Imports bet logs: a column schema, and a parser for the text of a bet."""
