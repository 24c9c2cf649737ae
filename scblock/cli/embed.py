from typing import Any, Literal

import click

import scblock
from scblock.cli import options
from scblock.cli.summary import report
from scblock.files import check_outputs
from scblock.options import BlockOptions, CutOptions


@click.command(cls=options.Command, short_help="Write a vector for each record.")
@click.argument("table")
@options.output("FILE", "The vectors: .npy in row order, or .parquet or .jsonl with ids.")
@options.option("--model", metavar="DIR", help="A saved model. [default: fit --method on TABLE]")
@options.option(
    "--side", type=click.Choice(["left", "right"]), default="left", help="Which of the model's tables TABLE is like."
)
@options.train
@options.valid
@options.rest_of(BlockOptions, *CutOptions.__annotations__)
def embed(
    table: str,
    output: str,
    model: str | None,
    side: Literal["left", "right"],
    train: str | None,
    valid: str | None,
    **given: Any,
) -> None:
    """Write one unit vector for each record of TABLE."""
    from scblock.blocker import check_not_both
    from scblock.tables.writing import check_vector_suffix, write_vectors
    from scblock.training.checkpoints import discard_checkpoints

    check_outputs([output], [table, model, train, valid, *options.files_in(given)])
    check_vector_suffix(output)
    check_not_both(model, train, valid)
    settings = options.for_library(given, output)
    blocker = (
        scblock.Blocker.load(model, **settings) if model else scblock.Blocker(**settings).fit(table, None, train, valid)
    )
    ids, vectors = blocker.embed(table, side)
    write_vectors(ids, vectors, output)
    discard_checkpoints(settings["checkpoint"])
    report({}, False, [("wrote", f"{output}: {len(vectors):,} vectors of {vectors.shape[1]} numbers")])
