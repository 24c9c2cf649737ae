from typing import Any

import click

import scblock
from scblock.cli import options
from scblock.cli.summary import report
from scblock.files import check_output
from scblock.options import BlockOptions


@click.command(cls=options.Command, short_help="Fit a model and save it.")
@options.tables
@options.output("DIR", "The model's folder.")
@options.train
@options.valid
@options.as_json
@options.rest_of(BlockOptions)
def train(
    left: str, right: str | None, output: str, train: str | None, valid: str | None, as_json: bool, **given: Any
) -> None:
    """Fit a model on LEFT and RIGHT, or on LEFT alone, for `block --model` and `index build`."""
    from scblock.storage import is_model
    from scblock.training.checkpoints import discard_checkpoints

    check_output(output, [left, right, train, valid, *options.files_in(given)], is_model)
    settings = options.for_library(given, output)
    blocker = scblock.Blocker(**settings).fit(left, right, train, valid)
    blocker.save(output)
    discard_checkpoints(settings["checkpoint"])
    report(blocker.summary, as_json, [("wrote", output)])
