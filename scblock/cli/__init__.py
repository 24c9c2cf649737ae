"""The `scblock` command. Each subcommand imports what it needs when it runs."""

import atexit
import gc
import os
import sys
from typing import Any

import click

from scblock import __version__
from scblock.cli import block, embed, evaluate, explain, index, label, match, train
from scblock.cli.summary import printable
from scblock.errors import ScblockError

COMMANDS = [
    block.block,
    train.train,
    evaluate.evaluate,
    explain.explain,
    label.label,
    match.match,
    index.index,
    index.search,
    embed.embed,
]


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ScblockError as error:
            click.echo(f"Error: {printable(str(error))}", err=True)
            sys.exit(2)
        except KeyboardInterrupt:
            click.echo("\nStopped. Long training resumes when the same command is run again.", err=True)
            sys.exit(130)


@click.group(
    cls=Commands, commands=COMMANDS, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(__version__)
def main() -> None:
    """Find the few pairs of records that are worth comparing.

    \b
    Candidate pairs:  scblock block left.csv right.csv -o pairs.csv
    Entities:         scblock match left.csv right.csv -o matches.csv --clusters entities.csv
    """
    # Looking for garbage among the libraries' objects would take a quarter of a small run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # Arrow's own allocator keeps what it has freed from NumPy.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
