"""The weights that labels teach, and the fixed ones that they start from."""

import json
from functools import cache
from pathlib import Path
from typing import NamedTuple

from scblock.arrays import State
from scblock.scoring.calibration import Calibration
from scblock.scoring.linear import Weights

FIXED_WEIGHTS = Path(__file__).with_name("fixed_weights.json")
"""Written by benchmarks/fit_weights.py."""
EXACT_VALUES = {"outranked": -8.0, "loosely_equal_cells": -0.1}
"""Part of all fixed weights. Too few pairs show these for a weight to be fitted."""


class Turn(NamedTuple):
    sparse: Weights
    """Fitted so that a match counts less the larger its cluster is."""
    crowded: Weights
    """Fitted on large clusters, with no regard to rivals."""


class FixedWeights(NamedTuple):
    nearest: Weights
    """The opening, fitted as `Turn.sparse` is."""
    clustered: Weights
    """The opening, with every match counted alike."""
    one_sided: Weights
    """Round one for a record that arrives alone."""
    turns: list[Turn]

    def state(self) -> State:
        return self._asdict() | {"turns": [turn._asdict() for turn in self.turns]}

    @staticmethod
    def restore(state: State) -> FixedWeights:
        return FixedWeights(**state)._replace(turns=[Turn(**turn) for turn in state["turns"]])


@cache
def fixed_weights() -> FixedWeights:
    return FixedWeights.restore(json.loads(FIXED_WEIGHTS.read_bytes()))


class Scorer(NamedTuple):
    first: Weights
    second: Weights


class OneRound(NamedTuple):
    """Round one alone and without an encoder, for a record that arrives alone."""

    weights: Weights
    calibration: Calibration

    def state(self) -> State:
        return {"weights": self.weights, "calibration": self.calibration.state()}

    @staticmethod
    def restore(state: State) -> OneRound:
        return OneRound(state["weights"], Calibration.restore(state["calibration"]))
