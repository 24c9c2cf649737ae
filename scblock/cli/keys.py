"""Answers from the keyboard."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click


@contextmanager
def _unbuffered() -> Iterator[Iterator[str]]:
    if sys.platform == "win32":
        yield iter(click.getchar, "")
        return
    import termios
    import tty

    # click.getchar sets the terminal up for each key, which throws away those that were typed ahead.
    terminal = sys.stdin.fileno()
    before = termios.tcgetattr(terminal)
    tty.setcbreak(terminal, termios.TCSANOW)
    try:
        yield (key.decode(errors="ignore") for key in iter(lambda: os.read(terminal, 1), b""))
    finally:
        termios.tcsetattr(terminal, termios.TCSANOW, before)


def _typed(keys: Iterator[str]) -> Iterator[str]:
    """A letter is an answer, as is a dash and a digit. Other digits end with Enter."""
    typed = ""
    for key in keys:
        if key == "\x04":
            return
        if key in ("\x7f", "\b"):
            typed = typed[:-1]
        elif key == "-" or (key.isdigit() and typed != "-"):
            typed += key
        elif key.isalnum() or (key in ("\r", "\n") and typed):
            answer, typed = key if key.isalpha() else typed + key.strip(), ""
            yield answer
        click.echo(f"\r\x1b[K{typed}", nl=False)


@contextmanager
def answers() -> Iterator[Iterator[str]]:
    """Without a terminal, each line is one."""
    if not sys.stdin.isatty():
        yield (line.strip() for line in sys.stdin)
        return
    with _unbuffered() as keys:
        yield _typed(keys)
