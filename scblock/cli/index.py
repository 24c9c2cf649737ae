from pathlib import Path
from typing import Any

import click

import scblock
from scblock.cli import options
from scblock.cli.summary import printable, report
from scblock.errors import ScblockError
from scblock.files import check_outputs
from scblock.options import BlockOptions, OpenOptions, ReadOptions

TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", ".json", ".jsonl", ".xlsx", ".gz", ".xls", ".zip", ".txt")


@click.group(short_help="Keep a table searchable on disk.")
def index() -> None:
    """Build a stored index, and add or remove records without building it again."""


@index.command(cls=options.Command)
@click.argument("table")
@options.output("DIR", "The index's folder.")
@options.option(
    "--model", metavar="DIR", help="A saved model whose right table is like TABLE. [default: fit one on TABLE]"
)
@options.train
@options.valid
@options.rest_of(BlockOptions)
def build(table: str, output: str, model: str | None, train: str | None, valid: str | None, **given: Any) -> None:
    """Index TABLE."""
    from scblock.training.checkpoints import discard_checkpoints

    settings = options.for_library(given, output)
    built = scblock.Index.build(table, output, model, train, valid, **settings)
    discard_checkpoints(settings["checkpoint"])
    report({"notes": built.notes}, False, [("wrote", f"{output}: {len(built):,} records")])


@index.command(cls=options.Command)
@click.argument("folder", metavar="INDEX")
@click.argument("table")
@options.option("--replace", is_flag=True, help="Replace records whose ids are there already.")
@options.rest_of(ReadOptions)
def add(folder: str, table: str, replace: bool, **given: Any) -> None:
    """Add the records of TABLE."""
    opened = scblock.Index.open(folder, progress=True, **given)
    count = opened.add(table, replace)
    report({"notes": opened.notes}, False, [("added", f"{count:,} records; the index holds {len(opened):,}")])


@index.command(cls=options.Command)
@click.argument("folder", metavar="INDEX")
@click.argument("table", required=False)
@options.option("--id", "ids", multiple=True, help="An id to remove. Repeatable.")
@options.rest_of(ReadOptions)
def remove(folder: str, table: str | None, ids: tuple[str, ...], **given: Any) -> None:
    """Remove the records whose ids are in TABLE, or are given with --id."""
    if bool(table) == bool(ids):
        raise ScblockError("Give either a file of ids or --id.")
    opened = scblock.Index.open(folder, progress=True, **given)
    report({}, False, [("removed", f"{opened.remove(table or list(ids)):,} records; the index holds {len(opened):,}")])


@click.command(cls=options.Command, short_help="Find partners for new records in a stored index.")
@click.argument("folder", metavar="INDEX")
@click.argument("query", metavar="FILE|TEXT")
@options.option("-o", "--output", metavar="FILE", help="The pairs. [default: print them]")
@options.option("--among-new", is_flag=True, help="Also pair the records of FILE with each other.")
@options.with_records
@options.as_json
@options.rest_of(OpenOptions)
def search(
    folder: str, query: str, output: str | None, among_new: bool, with_records: bool, as_json: bool, **given: Any
) -> None:
    """Search INDEX for each record of FILE, or for one TEXT."""
    is_file = query.lower().endswith(TABLE_SUFFIXES) or (len(query.encode()) < 250 and Path(query).is_file())
    if among_new and not is_file:
        raise ScblockError("--among-new needs a file of records.")
    check_outputs([output], [folder, query if is_file else None])
    opened = scblock.Index.open(folder, progress=True, **given)
    pairs = opened.search(query, among_new) if is_file else opened.search_text(query)
    summary = pairs.summary
    if output:
        pairs.write(output, with_records)
    else:
        table = pairs.to_arrow(with_records or not is_file)
        table = table.select([name for name in table.column_names if is_file or not name.startswith("left_")])
        summary = summary | {"results": table.to_pylist()}
        for row in [] if as_json else [table.column_names, *(row.values() for row in summary["results"])]:
            click.echo("\t".join(printable(" ".join(str(value).split())) for value in row))
    report(summary, as_json, [("wrote", output)] if output else [])
