"""Patterns that several layers share. Sets of characters are the insides of regex classes."""

import re
import unicodedata
from itertools import groupby


def _combining() -> str:
    """Give the ranges of accents, vowel signs and the like, but not the signs that make emoji."""
    codes = (*range(0x300, 0x20D0), *range(0x2100, 0xFE00), *range(0xFE10, 0x1F000))
    runs = groupby(map(chr, codes), lambda char: unicodedata.category(char)[0] == "M")
    return "".join(f"{chars[0]}-{chars[-1]}" for mark, run in runs if mark and (chars := [*run]))


MARKS = _combining()
THAI = "\u0e00-\u0e7f"
LAO_BURMESE_KHMER = "\u0e80-\u0eff\u1000-\u109f\u1780-\u17ff"  # like Thai, they have few spaces
# What a spreadsheet shows where a formula fails, in any of its languages.
ERROR_CELL = re.compile(r"#[A-Z/0¡¿]+[?!]|#N/[AD]|#NV|Err:\d{3}", re.IGNORECASE)
