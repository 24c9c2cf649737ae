from typing import Any

import click

import scblock
from scblock.cli import options
from scblock.cli.summary import report
from scblock.files import check_outputs
from scblock.options import ReadOptions

MISSED_SHOWN = 5


@click.command(cls=options.Command, short_help="Measure pairs or entities against known matches.")
@click.argument("pairs")
@options.option("--truth", required=True, metavar="FILE", help="Known matches: pairs or clusters.")
@options.option("--left", metavar="FILE", help="The table that was blocked, for the reduction ratio.")
@options.option("--right", metavar="FILE", help="The second table.")
@options.option("--dedupe/--link", default=None, help="Whether the pairs are of one table. [default: as they look]")
@options.option(
    "--at", multiple=True, type=int, default=(1, 5, 10), metavar="K", help="For Recall@K and NDCG@K. Repeatable."
)
@options.option("--missed", metavar="FILE", help="Write the missed matches here.")
@options.rest_of(ReadOptions)
@options.as_json
def evaluate(pairs: str, truth: str, missed: str | None, as_json: bool, **given: Any) -> None:
    """Give the recall, pair quality, reduction ratio and ranking quality of PAIRS. For entities, also their F1."""
    from scblock.tables.table import spelled

    check_outputs([missed], [pairs, truth, given["left"], given["right"]])
    result = scblock.evaluate(pairs, truth, **given)
    if missed:
        result.write_missed(missed)
    ratio = "needs the tables: --left, --right" if result.reduction_ratio is None else f"{result.reduction_ratio:.4%}"
    some = ", ".join(f"{spelled(left)} with {spelled(right)}" for left, right in result.missed[:MISSED_SHOWN])
    lines = [
        ("recall", f"{result.recall:.2%} ({result.found:,} of {result.matches:,} matches)"),
        ("pairs", f"{result.pairs:,}"),
        ("pair quality", f"{result.pair_quality:.2%}"),
        ("reduction ratio", ratio),
        ("ranking", ", ".join(f"{name} {value:.3f}" for name, value in result.ranking.items())),
        ("missed", some + (", ... (--missed FILE lists all)" if len(result.missed) > MISSED_SHOWN else "") or "none"),
    ]
    for kind in ("pairwise", "b_cubed") if result.entities else ():
        shares = (
            f"{name} {(result.entities or {})[f'{kind}_{name.lower()}']:.2%}" for name in ("precision", "recall", "F1")
        )
        lines.append((kind.replace("b_c", "B-c"), ", ".join(shares)))
    report(result.summary(), as_json, lines, to_error=False)
