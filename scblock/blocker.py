"""The library's two ways to block: one call, or a model that is fitted once."""

import os
from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Unpack

import numpy as np

from scblock.arrays import Array, State
from scblock.errors import ScblockError, one_of
from scblock.files import input_paths
from scblock.flow import block_with, fit_and_block, model_of
from scblock.forecast import check_fits_unsharded
from scblock.methods.model import Model
from scblock.methods.recipes import check_options, recipe_for
from scblock.options import BlockOptions, PathLike, QueryOptions, TuningOptions, flag, given, listed, takes_options
from scblock.pairs import Pairs
from scblock.settings import Cut, Settings
from scblock.storage import read_model, write_model
from scblock.tables.fields import Field, check_fields
from scblock.tables.sources import Source
from scblock.tables.table import read_tables
from scblock.text.corpus import Corpus

OF_THIS_RUN = ("threads", "memory", "progress", "device", "checkpoint", "encoding", "sheet", "engine", "int8")
"""Options that a saved model does not keep."""
FREE_AFTER_FITTING = (*QueryOptions.__annotations__, *OF_THIS_RUN, "always", "seed")


def check_not_both(model: object, train: Source | None, valid: Source | None) -> None:
    if model is not None and (train is not None or valid is not None):
        raise ScblockError("--model is already trained. Leave out either it, or --train and --valid.")


def _check_run_options(method: str, model: Model, options: Mapping[str, Any]) -> None:
    """Refuse those `options` of OF_THIS_RUN that a fitted `model` would ignore."""
    run_options = {name: value for name, value in options.items() if name in OF_THIS_RUN}
    check_options(method, model.recipe, Settings().changed(run_options | {"encoder": model.settings.encoder}).training)


class Blocker:
    """A method that is fitted once, and then blocks any tables with the same columns.

    >>> blocker = Blocker(k=1).fit([{"name": "red fan"}, {"name": "oak lamp"}, {"name": "red fans"}])
    >>> list(blocker.block([{"name": "tea pot"}], [{"name": "rug"}, {"name": "teapot"}]))
    [(0, 1)]
    """

    @takes_options
    def __init__(self, method: str | None = "auto", **options: Unpack[TuningOptions]) -> None:
        """`method` names the recipe. It learns nothing until `fit` is called."""
        self.settings = Settings().changed({"method": method, **options})
        check_options(self.settings.method, recipe_for(self.settings.method), self.settings.training)
        self.model: Model | None = None
        self.inputs: list[Path] = []
        """The files that the model came from, which no output may replace."""
        self.summary: dict[str, Any] = {}
        """What the last `fit` would give on its own tables."""

    @property
    def fitted(self) -> Model:
        if self.model is None:
            raise ScblockError("This Blocker is not fitted. Call fit(), or Blocker.load().")
        return self.model

    def fit(
        self, left: Source, right: Source | None = None, train: Source | None = None, valid: Source | None = None
    ) -> Blocker:
        """Learn from the tables, and from known matches if there are any. With no `right`, `left` is deduplicated.

        >>> Blocker().fit([{"name": "red fan"}, {"name": "red fans"}], train=[(0, 1)]).summary["judging_matches"]
        1
        """
        with self.settings.running():
            self.model, pairs = fit_and_block(left, right, train, valid, self.settings, lasting=True)
        self.summary, self.inputs = pairs.summary, pairs.inputs
        return self

    def settings_with(self, options: Mapping[str, Any]) -> Settings:
        """Refuses a change to what training settled."""
        settings = self.settings.changed(options)
        before = self.settings.options()
        calibrated = self.fitted.calibration is not None
        for name, value in given(options).items():
            # A calibration knows nothing of the matches that other groups would forbid.
            if value != before[name] and name not in FREE_AFTER_FITTING and (calibrated or name != "within"):
                raise ScblockError(
                    f"{flag(name)} was settled when the model was trained. Leave it out, or train again."
                )
        settings.cut.check_labels(calibrated)
        return settings

    def changed(self, options: Mapping[str, Any]) -> Blocker:
        """A copy with `options` in force."""
        if self.model is None:
            return Blocker(**self.settings.changed(options).options())
        if self.model.encoder and any(options.get(name) for name in ("device", "int8")):
            raise ScblockError(
                "The encoder is loaded already. Give `device` and `int8` to Blocker() or Blocker.load()."
            )
        _check_run_options(self.settings.method, self.model, options)
        other = copy(self)
        other.settings = self.settings_with(options)
        layout = replace(self.model.layout, within=listed(other.settings.rules.within))
        other.model = replace(self.model, settings=other.settings.training, layout=layout)
        return other

    def with_optional(self, fields: list[Field]) -> Blocker:
        """A copy that also compares these fields, in tables that have them."""
        if not fields:
            return self
        other, model = copy(self), self.fitted
        layout = replace(
            model.layout, fields=[*model.layout.fields, *fields], optional=model.layout.optional + len(fields)
        )
        other.model = replace(model, layout=layout, weighting=model.weighting and model.weighting.widened(len(fields)))
        return other

    @takes_options
    def block(self, left: Source, right: Source | None = None, **options: Unpack[BlockOptions]) -> Pairs:
        """Candidate pairs. A fitted Blocker takes another cut, and how to read and run; any other fits itself.

        >>> list(Blocker().block([{"name": "red fan"}, {"name": "rug"}, {"name": "red fans"}], budget=1))
        [(0, 2)]
        """
        own = self.changed(options)
        with own.settings.running():
            if own.model is None:
                return fit_and_block(left, right, None, None, own.settings, lasting=False)[1]
            return block_with(own.model, left, right, own.settings, own.inputs)

    def embed(self, table: Source, side: Literal["left", "right"] = "left") -> tuple[Any, Array]:
        """The table's ids and one unit vector for each row; zeros for an empty row. It is like the table on `side`.

        >>> table = [{"name": "red fan"}, {"name": "oak lamp"}]
        >>> Blocker().fit(table).embed(table)[1].shape
        (2, 512)
        """
        one_of("--side", side, ("left", "right"))
        model, place = self.fitted, int(side == "right")
        if model.encoder is None and model.recipe.search != "pool":
            raise ScblockError(
                f"--method {self.settings.method} has no vectors. Use one with an encoder, such as scblock."
            )
        with self.settings.running():
            (own,) = read_tables(table, None, self.settings.reading.of_side(place))
            check_fields(model.layout.required, {place: own})
            check_fits_unsharded([own], Cut(), dense=True)
            corpus = model.weighed(Corpus.of_one(own, place, replace(model.layout, within=())))
            vectors = (model.encoder or model.recipe.new_encoder(corpus, model.settings)).encode(
                corpus, np.arange(corpus.size)
            )
        with_zeros = np.vstack([vectors, np.zeros(vectors.shape[1], np.float32)])
        return own.given_ids, with_zeros[corpus.sides[place].copies.item_of_row]

    def _state(self, folder: Path) -> State:
        settings = {name: value for name, value in self.settings.options().items() if name not in OF_THIS_RUN}
        settings |= dict.fromkeys(("vectors", "synonyms", "protected"))  # a model holds no paths
        if isinstance(encoder := settings["encoder"], str | os.PathLike) and os.path.isdir(encoder):
            settings["encoder"] = os.path.basename(encoder)
        layout = {name: getattr(self.fitted.layout, name) for name in ("fields", "bridges", "optional")}
        return {"settings": settings, **layout, "model": self.fitted.state(folder)}

    def save(self, folder: PathLike) -> None:
        """Write a self-contained folder, which loads with no network.

        >>> Blocker().fit([{"name": "red fan"}, {"name": "red fans"}]).save("model")
        """
        write_model(folder, self._state)

    @staticmethod
    @takes_options
    def load(folder: PathLike, **options: Unpack[BlockOptions]) -> Blocker:
        """Open a saved model. `options` may set another cut, and how to read and run.

        >>> Blocker().fit([{"name": "red fan"}, {"name": "red fans"}]).save("model")
        >>> len(Blocker.load("model", k=1).block([{"name": "teapot"}, {"name": "tea pot"}]))
        1
        """
        state, blocker = read_model(folder), Blocker()
        of_this_run = {name: value for name, value in options.items() if name in OF_THIS_RUN}
        blocker.settings = Settings().changed(state["settings"] | of_this_run)
        blocker.inputs = input_paths([folder])
        model = model_of(blocker.settings, [Field(*field) for field in state["fields"]], state["bridges"])
        _check_run_options(blocker.settings.method, model, options)
        layout = replace(model.layout, optional=state["optional"])
        blocker.model = replace(model, layout=layout, **model.parts_of(state["model"], Path(folder)))
        return blocker.changed({name: value for name, value in options.items() if name not in OF_THIS_RUN})


@takes_options
def block(
    left: Source,
    right: Source | None = None,
    train: Source | None = None,
    valid: Source | None = None,
    model: PathLike | None = None,
    **options: Unpack[BlockOptions],
) -> Pairs:
    """Candidate pairs of two tables, or of one table with itself.

    Tables are paths, or pandas, Polars or Arrow tables, or lists of dicts. `train` and `valid` hold known
    matches, as pairs or clusters of ids. `model` is a saved model's folder.

    >>> shop = [{"id": "a", "name": "Red desk fan"}, {"id": "b", "name": "Oak lamp"}]
    >>> supplier = [{"id": "x", "name": "lamp, oak"}, {"id": "y", "name": "desk fan (red)"}]
    >>> list(block(shop, supplier, k=1))
    [('a', 'y'), ('b', 'x')]
    """
    check_not_both(model, train, valid)
    if model is not None:
        return Blocker.load(model, **options).block(left, right)
    settings = Blocker(**options).settings
    with settings.running():
        return fit_and_block(left, right, train, valid, settings, lasting=False)[1]
