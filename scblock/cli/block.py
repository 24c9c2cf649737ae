from typing import Any

import click

import scblock
from scblock.cli import options
from scblock.cli.summary import report
from scblock.errors import ScblockError
from scblock.files import check_outputs, publishing_together
from scblock.options import FORMATS, BlockOptions

MAIN = ("recall", "k", "budget", "columns", "id_column", "within")


@click.command(cls=options.Command, short_help="Find candidate pairs in one table, two, or more.")
@options.many_tables
@options.output("FILE", "The pairs: .csv, .tsv, .parquet, .jsonl or .xlsx. Optional with --report.", required=False)
@options.train
@options.main(*MAIN)
@options.with_records
@options.page
@options.valid
@options.model
@options.option(
    "--format", "layout", type=click.Choice(FORMATS), default="pairs", help="For another tool.", section="Output"
)
@options.option("--truth", metavar="FILE", help="Matches that the report measures recall on.", section="Output")
@options.as_json
@options.rest_of(BlockOptions, *MAIN)
@options.option(
    "--scheduler", metavar="ADDRESS", help="Work on a Dask cluster, with Parquet in and out.", section="Running"
)
def block(
    tables: tuple[str, ...],
    output: str | None,
    train: str | None,
    valid: str | None,
    model: str | None,
    with_records: bool,
    layout: str,
    page: str | None,
    truth: str | None,
    scheduler: str | None,
    as_json: bool,
    **given: Any,
) -> None:
    """Find candidate pairs between two TABLES, within one, or among three or more."""
    left, right = options.left_and_right(tables)
    outputs = options.list_outputs(
        {"-o": output, "--report": page}, {"--with-records": with_records, "--format": layout != "pairs"}
    )
    settings = options.for_library(given, outputs[0])
    if truth and not page:
        raise ScblockError("--truth is for --report. To score the pairs, run: scblock evaluate PAIRS --truth FILE")
    if scheduler:
        if page or with_records or layout != "pairs":
            raise ScblockError("--scheduler writes plain pairs. Leave out --report, --with-records and --format.")
        if len(tables) > 2:
            raise ScblockError("--scheduler takes one table or two.")
        summary = scblock.block_on_cluster(
            scheduler, left, right, outputs[0], train, valid, model, progress=True, **given
        )
        report(summary, as_json, [("wrote", outputs[0])])
        return
    from scblock.labels.files import check_readable
    from scblock.output.exports import files_of
    from scblock.runtime import running
    from scblock.settings import Reading
    from scblock.tables.writing import check_suffix
    from scblock.training.checkpoints import discard_checkpoints

    pair_files = files_of(output, layout) if output else []
    check_outputs([*pair_files, page], [*tables, train, valid, model, truth, *options.files_in(given)])
    if output:
        check_suffix(output)
    if truth:
        check_readable(truth, Reading(encoding=given["encoding"]).label_encoding)
    with running(given["threads"], progress=True) as run:
        pairs = scblock.block(left, right, train, valid, model, **settings)
        with publishing_together():
            if output:
                pairs.write(output, with_records, layout)
            if page:
                pairs.report(page, truth)
        discard_checkpoints(settings["checkpoint"])
    report(pairs.summary | run.summary(), as_json, [("wrote", path) for path in outputs])
