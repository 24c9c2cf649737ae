"""The one exception that users see."""

import importlib
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import Any


class ScblockError(ValueError):
    """A mistake in the input. The message says what was found, where, and what to do."""


def quoted(values: Iterable[object], most: int = 5) -> str:
    """The first few values, for a message."""
    texts = [repr(str(value)[:60]) for value in values]
    more = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + more


def one_of(what: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        close = get_close_matches(str(value), choices, 1)
        advice = f"Did you mean {close[0]!r}?" if close else f"Choose from {', '.join(choices)}."
        raise ScblockError(f"{what} {value!r} is not known. {advice}")


def import_extra(module: str, extra: str) -> Any:
    command = "make word-vectors" if extra == "word-vectors" else f"pip install '.[{extra}]'"
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ScblockError(f"This needs the package {module!r}. In scblock's folder, run: {command}") from error
