"""The library's options as the command's, and a help page that sorts them into sections."""

from collections import defaultdict
from collections.abc import Callable
from itertools import chain
from pathlib import Path
from typing import Any, get_args, is_typeddict

import click

from scblock import options as declared
from scblock.errors import ScblockError
from scblock.options import Names, PathLike, flag, given

Decorator = Callable[[Any], Any]
MAIN = "Options"
SECTIONS = [kind for kind in vars(declared).values() if is_typeddict(kind) and kind.__doc__]
METAVARS = {Names: "A,B", PathLike | None: "PATH", int | None: "N", float | None: "NUMBER", str | int | None: "SIZE"}


class Option(click.Option):
    def __init__(self, *arguments: Any, section: str = MAIN, **more: Any) -> None:
        super().__init__(*arguments, **more)
        self.section = section


class Command(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections = defaultdict(list)
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                sections[getattr(parameter, "section", "Running")].append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)


def group(*decorators: Decorator) -> Decorator:
    def apply(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def option(*names: str, section: str = MAIN, **more: Any) -> Decorator:
    return click.option(*names, cls=Option, section=section, **more)


def _joined(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> str | None:
    return ",".join(values) if values else None


def _from_library(name: str, section: str) -> Decorator:
    """None when absent, so that a saved model's choice stands."""
    kind, text = get_args(declared.BlockOptions.__annotations__[name])
    more: dict[str, Any] = {"metavar": METAVARS.get(kind, "NAME")}
    if kind == bool | None:
        more = {"is_flag": True, "default": None}
    elif kind == Names:
        more |= {"multiple": True, "callback": _joined}
    elif kind in (int | None, float | None):
        more["type"] = get_args(kind)[0]
    return option(flag(name), *["-k"] * (name == "k"), name, section=section, help=text, **more)


def main(*names: str) -> Decorator:
    return group(*(_from_library(name, MAIN) for name in names))


def rest_of(kind: Any, *done: str) -> Decorator:
    """The options of a TypedDict, each in the section that declares it."""
    sections = dict(reversed([(name, str(own.__doc__)) for own in SECTIONS for name in own.__annotations__]))
    names = dict.fromkeys(chain.from_iterable(own.__annotations__ for own in SECTIONS))
    wanted = [name for name in names if name in kind.__annotations__ and name not in (*done, "progress")]
    return group(*(_from_library(name, sections[name]) for name in wanted))


def output(metavar: str, text: str, required: bool = True) -> Decorator:
    return option("-o", "--output", required=required, metavar=metavar, help=text)


def list_outputs(paths: dict[str, str | None], pair_options: dict[str, bool]) -> list[str]:
    """The output paths that were given, by flag. `pair_options` has the flags that act on `-o` alone, and if set."""
    if empty := [name for name, path in paths.items() if path == ""]:
        raise ScblockError(f"{empty[0]} is an empty string. Give a file name.")
    if not any(paths.values()):
        raise ScblockError(f"No output is named. Give at least one of {', '.join(paths)}.")
    if not paths["-o"] and (unused := [name for name, is_set in pair_options.items() if is_set]):
        raise ScblockError(f"{unused[0]} applies to the pairs that -o writes. Give -o, or omit {unused[0]}.")
    return [path for path in paths.values() if path]


tables = group(click.argument("left"), click.argument("right", required=False))
many_tables = click.argument("tables", nargs=-1, required=True)
model = option("--model", metavar="DIR", help="Use a saved model instead of training.", section="Labels and models")
page = option("--report", "page", metavar="FILE", help="Write an HTML report.")
train = option("--train", metavar="FILE", help="Known matches: pairs or clusters.")
valid = option("--valid", metavar="FILE", help="More known matches, to judge by.", section="Labels and models")
with_records = option("--with-records", is_flag=True, help="Put both records beside each pair.")
as_json = option(
    "--json", "as_json", is_flag=True, help="Print the summary as JSON on standard output.", section="Output"
)


def left_and_right(tables: tuple[str, ...]) -> tuple[Any, str | None]:
    """Three or more are named after their files."""
    if len(tables) < 3:
        return tables[0], tables[1] if tables[1:] else None
    if len(set(tables)) < len(tables):
        raise ScblockError("A table is named twice. Name each once.")
    stems = [Path(table).name.split(".")[0] for table in tables]
    return dict(zip(stems if len(set(stems)) == len(stems) else tables, tables, strict=True)), None


def for_library(options: dict[str, Any], output: str) -> dict[str, Any]:
    return {"progress": True, "checkpoint": f"{output.rstrip('/')}.checkpoint"} | given(options)


def files_in(options: dict[str, Any]) -> list[Any]:
    return [options.get(name) for name in ("vectors", "synonyms", "protected", "encoder")]
