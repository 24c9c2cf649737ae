"""The options that users give, each declared once: for editors, for `help()` and for the command."""

import inspect
import os
import textwrap
from annotationlib import Format
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Annotated, Any, TypedDict, cast, get_args

from scblock.errors import ScblockError, one_of

PathLike = str | os.PathLike[str]
Names = str | Sequence[str] | None

METHODS = (
    "auto scblock bm25 bm25-trigram simclr barlow-twins sbert autoencoder ctt jedai dssm word-vectors simcse simbert"
).split()
MATCHERS = ("auto", "magellan", "supcon", "cross-encoder", "ditto", "score")
FORMATS = ("pairs", "splink", "magellan", "deepmatcher", "ditto")
PARTS = ("encoder", "column-weights", "scorer", "shared-neighbours", "deepening", "mining", "made-up-queries")


class CutOptions(TypedDict, total=False):
    """The cut"""

    recall: Annotated[float | None, "Cut for this recall on unseen matches. With labels the default is 0.995."]
    k: Annotated[int | None, "Cut at this many partners for each record of the smaller table."]
    budget: Annotated[int | None, "Cut at this many pairs in all."]


class ReadOptions(TypedDict, total=False):
    """Reading tables"""

    id_column: Annotated[str | None, "The column of ids. A=B names one for each table."]
    row_numbers: Annotated[bool | None, "Use row numbers from 0 as ids."]
    encoding: Annotated[str | None, "Of text files, where the guess is wrong. A=B names one for each table."]
    sheet: Annotated[str | None, "Of a workbook. A=B names one for each table. Default: the longest visible one."]


class ColumnOptions(TypedDict, total=False):
    """Columns and rules"""

    columns: Annotated[Names, "Columns to compare. A=B maps left to right; A= and =B are one table's."]
    ignore: Annotated[Names, "Columns to leave out."]
    within: Annotated[Names, "Never pair records that differ in these columns."]


class RuleOptions(TypedDict, total=False):
    """Columns and rules"""

    always: Annotated[Names, "Always pair records that are equal in one of these columns. A+B needs both."]
    label_column: Annotated[str | None, "A column of the tables that names each record's entity."]


class ThreadOptions(TypedDict, total=False):
    """Running"""

    threads: Annotated[int | None, "Default: OMP_NUM_THREADS, or else all usable cores."]
    progress: Annotated[bool | None, "Show progress on standard error."]


class RunOptions(ThreadOptions, total=False):
    """Running"""

    memory: Annotated[str | int | None, "The most to use, such as 4GB. Default: the machine's or the job's limit."]
    seed: Annotated[int | None, "Default: 0."]


class EncoderOptions(TypedDict, total=False):
    """Methods that train an encoder"""

    encoder: Annotated[Any, "ngram, or a transformer's hub name or folder."]
    epochs: Annotated[int | None, "Default: the method's own."]
    batch_size: Annotated[int | None, "Default: the method's own."]
    learning_rate: Annotated[float | None, "Default: the method's own."]
    checkpoint: Annotated[PathLike | None, "The folder where long training saves its state."]


class TransformerOptions(TypedDict, total=False):
    """With a transformer as the encoder"""

    light_epochs: Annotated[bool | None, "Train on the matched records and a sample of the rest."]
    max_tokens: Annotated[int | None, "That are read of a record. Default: 128."]
    pooling: Annotated[str | None, "mean, cls or first-last. Default: the model's own."]


class DeviceOptions(TypedDict, total=False):
    """With a transformer as the encoder"""

    device: Annotated[str | None, "cpu, cuda or mps. Default: the best there is."]
    int8: Annotated[bool | None, "Encode with 8-bit weights: faster on a CPU."]


class PartOptions(TypedDict, total=False):
    """Methods"""

    without: Annotated[Names, f"Parts to leave out: {', '.join(PARTS)}."]


class PaperOptions(TypedDict, total=False):
    """The paper's methods"""

    max_k: Annotated[int | None, "The deepest k that tuning tries. Default: 50."]
    train_on_valid: Annotated[bool | None, "Train on the validation matches too, as the paper does."]
    engine: Annotated[str | None, "For BM25: local, rank-bm25, or a search server's URL."]


class TextOptions(TypedDict, total=False):
    """word-vectors, simcse and simbert"""

    vectors: Annotated[PathLike | None, "fastText or word2vec vectors, also for autoencoder and ctt."]
    synonyms: Annotated[PathLike | None, "For simcse: a line for each set of synonyms."]
    protected: Annotated[PathLike | None, "For simcse: words that are never swapped."]
    generate: Annotated[bool | None, "For simbert: also learn to generate the partner sentence."]


class RetrievalOptions(TypedDict, total=False):
    """dssm"""

    category_column: Annotated[str | None, "The catalogue's categories."]
    popularity_column: Annotated[str | None, "Weights for made-up queries."]
    image_column: Annotated[str | None, "Paths of images."]
    image_encoder: Annotated[str | None, "A vision model. Default: facebook/dinov2-small."]


class QueryOptions(CutOptions, ReadOptions, ThreadOptions):
    pass


class OpenOptions(QueryOptions, DeviceOptions):
    pass


class ClusterOptions(QueryOptions, ColumnOptions, PartOptions, total=False):
    method: Annotated[str | None, "Only auto."]
    always: Annotated[Names, "Always pair records that are equal in one of these columns. A+B needs both."]
    memory: Annotated[str | int | None, "For each task. Default: a worker's, shared among its threads."]
    seed: Annotated[int | None, "Default: 0."]


class LabelOptions(ReadOptions, ColumnOptions, RunOptions):
    pass


class MatchOptions(LabelOptions, RuleOptions, EncoderOptions, TransformerOptions, DeviceOptions):
    pass


class TuningOptions(CutOptions, MatchOptions, PartOptions, PaperOptions, TextOptions, RetrievalOptions):
    pass


class BlockOptions(TuningOptions, total=False):
    """Methods"""

    method: Annotated[str | None, f"{', '.join(METHODS)}. Default: auto."]


def flag(option: str) -> str:
    return f"--{option.replace('_', '-')}"


def listed(names: Names) -> list[str]:
    parts = names.split(",") if isinstance(names, str) else names or []
    return [str(part).strip() for part in parts if str(part).strip()]


def name_at(spelling: str | None, place: int) -> str:
    """`a=b=c` names something for each table in turn, and `a` for all."""
    names = (spelling or "").split("=")
    if len(names) > 1 and place >= len(names):
        raise ScblockError(
            f"{spelling!r} names {len(names)} tables, and there are more. Give one name, or one for each."
        )
    return names[place if len(names) > 1 else 0].strip()


def both_names(spelling: str | None) -> tuple[str, str]:
    """`a=b` is `a` on the left and `b` on the right."""
    left, mapped, right = (spelling or "").partition("=")
    return left.strip(), (right if mapped else left).strip()


def given(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def takes_options[Function: Callable[..., Any]](function: Function) -> Function:
    """Spell out `**options: Unpack[...]` in the signature and the docstring, and refuse any other keyword."""
    signature = inspect.signature(function, annotation_format=Format.FORWARDREF)  # its class may be unfinished
    *named, rest = signature.parameters.values()
    declared = get_args(rest.annotation)[0].__annotations__
    keywords = [
        inspect.Parameter(name, rest.KEYWORD_ONLY, default=None, annotation=get_args(hint)[0])
        for name, hint in declared.items()
    ]
    known = [parameter.name for parameter in (*named, *keywords)]

    @wraps(function)
    def checked(*arguments: Any, **options: Any) -> Any:
        for name in options.keys() - known:
            one_of("The option", name, list(BlockOptions.__annotations__))
            if options[name] is not None:
                raise ScblockError(f"{flag(name)} does not apply to {function.__qualname__}(). Leave it out.")
        return function(*arguments, **{name: value for name, value in options.items() if name in known})

    lines = "\n".join(f"{name}: {get_args(hint)[1]}" for name, hint in declared.items())
    checked.__doc__ = f"{inspect.getdoc(function)}\n\nOptions:\n{textwrap.indent(lines, '    ')}"
    checked.__signature__ = signature.replace(parameters=[*named, *keywords])  # type: ignore[attr-defined]
    return cast(Function, checked)
