"""What a command says when it is done."""

import json
import re
from typing import Any

import click


def printable(text: str) -> str:
    """Users' text must not steer the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", text)


def lines_of(summary: dict[str, Any]) -> list[tuple[str, str]]:
    lines = []
    for table in summary.get("tables", []):
        ids = f"ids from {table['id_column']!r}" if table["id_column"] else "row numbers from 0 as ids"
        empty = f", {table['empty_rows']:,} empty" if table["empty_rows"] else ""
        lines += [
            ("table", f"{table['name']}: {table['rows']:,} rows{empty}, {ids}"),
            ("columns", ", ".join(table["columns"])),
        ]
    if "method" in summary:
        lines.append(("method", summary["method"] + (f", encoder {summary['encoder']}" if summary["encoder"] else "")))
    if "cut" in summary:
        lines += [("cut", summary["cut"]), ("pairs", f"{summary['pairs']:,}")]
    if "expected_matches" in summary:
        lines.append(("matches", f"about {summary['expected_matches']:,} expected among the pairs that were retrieved"))
    if summary.get("estimated_recall") is not None:
        low, high = summary["recall_interval"]
        basis = f"from {summary['judging_matches']:,} known matches"
        lines.append(
            ("recall", f"{summary['estimated_recall']:.1%} estimated (95% interval {low:.1%} to {high:.1%}), {basis}")
        )
    if summary.get("entity_recall") is not None:
        lines.append(("", f"{summary['entity_recall']:.1%} or more once the matches are joined into entities"))
    return lines


def report(summary: dict[str, Any], as_json: bool, more: list[tuple[str, str]], to_error: bool = True) -> None:
    lines = [*lines_of(summary), *more, *(("note", note) for note in summary.get("notes", []))]
    if "seconds" in summary:
        lines.append(("time", f"{summary['seconds']:.1f} s"))
    width = max(len(name) for name, _ in lines)
    click.echo(printable("\n".join(f"{name:<{width}}  {text}" for name, text in lines)), err=to_error or as_json)
    if as_json:
        click.echo(json.dumps(summary, indent=1, default=str))
