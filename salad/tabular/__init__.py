"""Reads users' sheets: the loader, the column mapper, the tokenizer, the cell parsers and the matchers."""
