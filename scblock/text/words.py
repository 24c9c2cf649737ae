"""Words of free text, in any script."""

import re
import unicodedata

CHINESE = re.compile(r"[㐀-鿿]")
WORD = re.compile(r"\w+")


def pieces(text: str) -> list[str]:
    """Words and what lies between them, so that joining them gives the text back."""
    if CHINESE.search(text):
        import rjieba

        return list(rjieba.cut(text))
    return re.findall(r"\w+|\W+", text)


def words_of(text: str) -> list[str]:
    return [word for piece in pieces(unicodedata.normalize("NFKC", text).lower()) for word in WORD.findall(piece)]
