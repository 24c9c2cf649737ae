"""How many keys a record needs, as a trial shows."""

from functools import partial
from typing import NamedTuple

import numpy as np

from scblock.arrays import Array, sigmoid
from scblock.methods.auto import AutoModel
from scblock.runtime import note, report_loss, stage
from scblock.scored import Scored
from scblock.sharding.routing import Routing
from scblock.sharding.trial import Trial
from scblock.text.corpus import Corpus

KEY_COUNTS = (2, 3, 4, 6, 8, 12, 16, 24)
USUAL_KEYS = 4
"""Fewer are taken only where the probes have enough matches to show a small loss."""
MOST_LOSS = 0.002
"""The share of the probes' likely matches that may share no shard."""


class Plan(NamedTuple):
    model: AutoModel
    routing: Routing


def _meetings(corpus: Corpus, routing: Routing, items: Scored) -> Array:
    """For each pair, the shards that hold both its records."""
    shards = [np.sort(routing.shards_of(side.texts), axis=1) for side in corpus.sides]
    ours, theirs = shards[0][items.left], shards[-1][items.right]
    return ((ours[:, :, None] == theirs[:, None, :]).any(axis=2) & (np.diff(ours, prepend=-1) > 0)).sum(axis=1)


@stage("planning")
def planned(trial: Trial, counts: Array, records: int, shard_size: int) -> Plan:
    """With the fewest keys that bring nearly all the likely matches together."""
    chances = sigmoid(trial.likely.score)
    for keys in KEY_COUNTS:
        routing = Routing.of(counts, keys, records, shard_size)
        meetings = partial(_meetings, trial.corpus, routing)
        met = meetings(trial.likely)
        loss = trial.loss(met)
        if loss <= MOST_LOSS and (keys >= USUAL_KEYS or chances.sum() * MOST_LOSS > 1):
            break
    else:
        note(f"About {loss:.1%} of the likely matches share no shard, and are lost. More --memory would find them.")
    report_loss(loss)
    overlap = max(float(chances @ met / max(chances.sum(), 1)) / 2, 1.0)
    return Plan(trial.model_for(meetings, overlap), routing._replace(overlap=overlap))
