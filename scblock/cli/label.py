import re
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

from scblock.cli import options
from scblock.cli.keys import answers
from scblock.cli.summary import printable, report
from scblock.options import LabelOptions, given

if TYPE_CHECKING:
    from scblock.labelling.session import Labelling, Screen

KEYS = "y the first   n none   a all   -3 the first three   2 4 Enter those   u unsure   b back   q quit"
CHARACTERS_SHOWN = 160


def _marked(value: str, record: list[str]) -> Any:
    """Words that the record lacks stand out."""
    from rich.text import Text

    text = Text(printable(value[:CHARACTERS_SHOWN]))
    known = set(re.findall(r"\w+", " ".join(record).casefold()))
    for word in re.finditer(r"\w+", text.plain):
        text.stylize("green" if word[0].casefold() in known else "bold red underline", *word.span())
    return text


def _show(screen: Screen, progress: str) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = (Column(Text(printable(name)), overflow="fold") for name in ("", "id", *screen.columns))
    grid, record = Table(*columns, box=None), (screen.record_id, *screen.record)
    grid.add_row("", *(Text(printable(value[:CHARACTERS_SHOWN])) for value in record), style="reverse")
    for number, (own_id, values) in enumerate(screen.candidates, 1):
        grid.add_row(str(number), Text(printable(own_id)), *(_marked(value, screen.record) for value in values))
    question = "These scored low, so look again." if screen.is_check else ""
    Console(highlight=False).print(
        Text(f"\n{progress}."), grid, Text(f"{question} Which are the same?\n{KEYS}".strip())
    )


def _chosen(typed: str, shown: int) -> list[int] | None:
    """Places from 0. None where `typed` names no candidates of this screen."""
    typed = {"y": "1", "yes": "1", "a": f"-{shown}", "all": f"-{shown}"}.get(typed, typed)
    if typed in ("n", "no", "none", "r"):
        return []
    if not re.fullmatch(r"(\d?-\d|[\d, ])+", typed):
        return None
    places = [at for first, last in re.findall(r"(\d?)-(\d)", typed) for at in range(int(first or 1) - 1, int(last))]
    places += [int(digit) - 1 for digit in re.findall(r"\d", typed)]
    return places if all(0 <= at < shown for at in places) else None


def _take_answer(work: Labelling, shown: int, typing: Iterator[str]) -> bool:
    """False to quit."""
    for typed in map(str.lower, typing):
        if typed in ("q", "quit"):
            break
        if typed in ("b", "z", "undo"):
            work.undo()
        elif typed in ("u", "?", "unsure"):
            work.answer(None)
        elif (same := _chosen(typed, shown)) is not None:
            work.answer(same)
        else:
            continue
        return True
    return False


@click.command(cls=options.Command, short_help="Label matches at the terminal.")
@options.tables
@options.output("FILE", "The labels, as CSV. An earlier file is continued.")
@options.option("--depth", type=click.IntRange(1), help="The most candidates shown for one record. Default: 40.")
@options.rest_of(LabelOptions)
def label(left: str, right: str | None, output: str, **chosen: Any) -> None:
    """Show records drawn at random with their candidates, and save each answer for --train."""
    from scblock.labelling.session import Labelling

    work = Labelling(left, right, output, **given(chosen), progress=True)
    for note in work.notes:
        click.echo(f"note  {printable(note)}", err=True)
    with answers() as typing, suppress(KeyboardInterrupt):
        while screen := work.screen():
            _show(screen, work.progress())
            if not _take_answer(work, len(screen.candidates), typing):
                break
    report({}, False, [("labels", work.progress()), ("next", f"scblock block ... --train {output}")])
