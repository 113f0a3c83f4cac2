"""Text utilities: decoding, name normalization, probability formatting and shell quoting."""

import re
import shlex
import sys
import unicodedata
from functools import lru_cache

# Characters that are not a plain letter with an accent, and so would vanish along with the accents.
_PLAIN_LETTERS = str.maketrans({"ø": "o", "æ": "ae", "ł": "l", "đ": "d", "ð": "d", "\u2013": " ", "'": ""})


@lru_cache(maxsize=50_000)
def tokenize_name(name: str) -> list[str]:
    """Split a name into lower-case words without accents or punctuation."""
    lower_case = unicodedata.normalize("NFKD", name).casefold().translate(_PLAIN_LETTERS)
    without_accents = lower_case.encode("ascii", "ignore").decode()
    return re.findall(r"[a-z0-9]+", without_accents)


def normalize_name(text: str) -> str:
    """Reduce text to its lower-case letters and digits, without accents, so that two spellings compare equal."""
    lower_case = unicodedata.normalize("NFKD", text).casefold()
    return "".join(filter(str.isalnum, lower_case))


def decode_text(content: bytes) -> str:
    """Decode the bytes of a user's text file, by its byte-order mark or else as UTF-8 or Windows-1252."""
    from bs4 import UnicodeDammit  # slow to import, and most commands read no file

    return str(UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup)


def format_probability(p: float, digits: int = 1) -> str:
    """Format a probability as a percentage, which reads 0% or 100% only if the outcome is certain."""
    if p in (0, 1):
        return f"{p:.0%}"
    smallest_shown = 10 ** -(digits + 2)
    if p < smallest_shown:
        return f"<{smallest_shown:.{digits}%}"
    if p > 1 - smallest_shown:
        return f">{1 - smallest_shown:.{digits}%}"
    return f"{p:.{digits}%}"


def quote_shell_argument(text: object) -> str:
    """Quote a path or a name, if it needs it, so that the shell takes it for one argument."""
    word = str(text)
    if sys.platform != "win32":
        return shlex.quote(word)
    # Windows's cmd knows only double quotes, and no file's name there can hold one.
    return word if re.fullmatch(r"[\w:\\/.-]+", word) else f'"{word}"'
