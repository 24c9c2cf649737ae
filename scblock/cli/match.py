from typing import Any

import click

import scblock
from scblock.cli import options
from scblock.cli.summary import report
from scblock.errors import ScblockError
from scblock.files import check_outputs, publishing_together
from scblock.options import MATCHERS, MatchOptions


def _lines_of(summary: dict[str, Any]) -> list[tuple[str, str]]:
    f1 = "" if summary["validation_f1"] is None else f", F1 about {summary['validation_f1']:.1%}"
    lines = [
        ("matcher", f"{summary['matcher']}, threshold {summary['threshold']:.3g}{f1}"),
        ("matches", f"{summary['matches']:,}, from {summary['candidates']:,} candidates"),
        ("entities", f"{summary['entities']:,}; the largest has {summary['largest_entity']:,} records"),
    ]
    if summary["free_of_duplicates"]:
        lines.append(("sources", f"taken as nearly free of duplicates: {', '.join(summary['free_of_duplicates'])}"))
    if "merges" in summary:
        lines.append(
            ("ids", "{kept_ids:,} kept, {new_ids:,} new; {merges:,} merge(s), {splits:,} split(s)".format(**summary))
        )
    return lines


@click.command(cls=options.Command, short_help="Decide which records are the same thing.")
@options.many_tables
@options.output("FILE", "The matched pairs. Optional with --clusters or --report.", required=False)
@options.option("--pairs", metavar="FILE", help="Candidates from `scblock block`. [default: block now]")
@options.train
@options.valid
@options.option(
    "--matcher",
    type=click.Choice(MATCHERS),
    default=MATCHERS[0],
    show_default=True,
    help="`auto` needs no labels. `score` takes the pairs' own scores.",
)
@options.option("--threshold", type=float, help="The least chance of a match. [default: the matcher's own]")
@options.option("--one-to-one", is_flag=True, help="Give each record at most one partner.")
@options.option("--clusters", metavar="FILE", help="Write each record's entity.")
@options.option("--previous", metavar="FILE", help="An earlier --clusters file, whose entity ids are kept.")
@options.page
@options.with_records
@options.as_json
@options.rest_of(MatchOptions)
def match(
    tables: tuple[str, ...],
    output: str | None,
    clusters: str | None,
    page: str | None,
    with_records: bool,
    as_json: bool,
    **given: Any,
) -> None:
    """Find the matches and the entities between two TABLES, within one, or among three or more."""
    from scblock.tables.writing import check_suffix
    from scblock.training.checkpoints import discard_checkpoints

    inputs = [given[name] for name in ("pairs", "train", "valid", "encoder", "previous")]
    outputs = options.list_outputs(
        {"-o": output, "--clusters": clusters, "--report": page}, {"--with-records": with_records}
    )
    check_outputs(outputs, [*tables, *inputs])
    if given["previous"] and not clusters:
        raise ScblockError("--previous keeps the ids that --clusters writes. Give that too.")
    for path in filter(None, (output, clusters)):
        check_suffix(path)
    settings = options.for_library(given, outputs[0])
    matches = scblock.match(*options.left_and_right(tables), **settings)
    with publishing_together():
        if output:
            matches.write(output, with_records)
        if clusters:
            matches.write_clusters(clusters)
        if page:
            matches.report(page)
    discard_checkpoints(settings["checkpoint"])
    wrote = [("wrote", path) for path in outputs]
    report(matches.summary, as_json, [*_lines_of(matches.summary), *wrote])
