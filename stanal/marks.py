"""Patterns that several layers share. Sets of characters are the insides of regex classes."""

import re
import unicodedata

# Where Unicode has such marks. Every command reads these, so the ideographs are left out.
_BLOCKS = [(0x300, 0x20D0), (0x2100, 0x3100), (0xA600, 0xAC00), (0xFB00, 0xFE00)]
_BLOCKS += [(0xFE10, 0x12000), (0x13400, 0x13500), (0x16000, 0x17000), (0x1BC00, 0x1F000)]


def _combining() -> str:
    """Give the ranges of accents, vowel signs and the like, but not the signs that make emoji."""
    chars = [chr(code) for start, stop in _BLOCKS for code in range(start, stop)]
    kinds = "".join(map(unicodedata.category, chars))[::2]
    return "".join(f"{chars[m.start()]}-{chars[m.end() - 1]}" for m in re.finditer("M+", kinds))


MARKS = _combining()
THAI = "\u0e00-\u0e7f"
LAO_BURMESE_KHMER = "\u0e80-\u0eff\u1000-\u109f\u1780-\u17ff"  # like Thai, they have few spaces
# What a spreadsheet shows where a formula fails, in any of its languages.
ERROR_CELL = re.compile(r"#[A-Z/0¡¿]+[?!]|#N/[AD]|#NV|Err:\d{3}", re.IGNORECASE)
