import json
from typing import Any

import click

import scblock
from scblock.cli import options
from scblock.cli.summary import printable
from scblock.options import BlockOptions, given


@click.command(cls=options.Command, short_help="Say why a pair was kept or not.")
@options.many_tables
@options.option(
    "--pair",
    nargs=2,
    required=True,
    multiple=True,
    metavar="ID ID",
    help="Of three or more tables, SOURCE:ID. Repeatable.",
)
@options.train
@options.valid
@options.model
@options.as_json
@options.rest_of(BlockOptions)
def explain(tables: tuple[str, ...], pair: tuple[tuple[str, str], ...], as_json: bool, **chosen: Any) -> None:
    """Block TABLES as `scblock block` would, and show what each column, each rival and the shared neighbours add."""
    from scblock.labels.rows import rows_named
    from scblock.settings import Settings
    from scblock.text.stacking import read_any

    left, right = options.left_and_right(tables)
    if not chosen["model"]:  # a mistyped id must fail before the long work
        read = read_any(left, right, Settings().changed(chosen))
        for ids in pair:
            rows_named(read, *ids)
    pairs = scblock.block(left, right, progress=True, **given(chosen))
    explanations = [pairs.explain(*ids) for ids in pair]
    if as_json:
        summaries = [own.summary() for own in explanations]
        click.echo(json.dumps(summaries if len(summaries) > 1 else summaries[0], indent=1, default=str))
    else:
        click.echo(printable("\n\n".join(map(str, explanations))))
