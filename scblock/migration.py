"""Models that an earlier release saved, brought up to today's format."""

from scblock.arrays import Array, State
from scblock.scoring.linear import Weights
from scblock.tables.fields import Field

# Format 1 knew its weights by position.
RANKS = [f"{side}_{name}" for side in ("left", "right") for name in ("margin", "lead", "rank", "crowding")]
OF_PAIR = (
    "cosine least_covered most_covered least_covered_where_filled most_covered_where_filled shared_words "
    "rarest_shared_word rarest_shared_code words_in_conflict codes_in_conflict least_code_agreement "
    "most_code_agreement shorter_length"
).split()
OF_COLUMN = ("filled", "least_agreement", "most_agreement", "close_numbers")
EXACT_VALUES = {"outranked": -14.0, "loosely_equal_cells": -0.3}
SECOND_ROUND = ["constant", "first_score", *RANKS, "shared_neighbours", "root_of_shared_neighbours", "copies"]


def _named(names: list[str], weights: Array) -> Weights:
    return dict(zip(names, weights.tolist(), strict=False))


def _first_round(names: list[str], weights: Array) -> Weights:
    """The exact value outranks a loose one here too."""
    return EXACT_VALUES | _named(names, weights)


def from_format_1(state: State) -> State:
    state, model = state | {"bridges": [], "optional": 0}, state["model"]
    if state["settings"]["method"] != "auto":
        return state | {
            "model": model | {"calibration": model["calibration"] and model["calibration"] | {"by_rank": True}}
        }
    columns = [f"{Field(*field).name}: {name}" for field in state["fields"] for name in OF_COLUMN]
    first = ["constant", "encoder_lead", *RANKS, *OF_PAIR, *columns]
    changed = {
        "reach": {"depth": model["depth"], "both_ask": model["both_ask"]},
        "known": {"fingerprints": model["known"], "either_way": True, "loosely": True},
    }
    if scorer := model["scorer"]:
        changed["scorer"] = {
            "first": _first_round(first, scorer["first"]),
            "second": _named(SECOND_ROUND, scorer["second"]),
        }
    if one_sided := model["one_sided"]:
        changed["one_sided"] = one_sided | {"weights": _first_round(first, one_sided["weights"])}
    return state | {"model": model | changed}
