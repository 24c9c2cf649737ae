"""One shard's run."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from scblock.arrays import Array
from scblock.cutting.candidates import Candidates
from scblock.methods.auto import AutoModel
from scblock.runtime import note
from scblock.scored import NO_PAIRS, Scored
from scblock.scoring.beliefs import HOPELESS
from scblock.scoring.calibration import IDENTICAL, WORTH_A_LOOK
from scblock.scoring.drift import for_these
from scblock.settings import Cut
from scblock.text.corpus import Corpus

UNDER_THE_CUT = 1.0
"""Log odds. Pairs so far under the default cut are kept, for a later one."""
OVERFULL = 1.5


class Sure(NamedTuple):
    """The scores of the pairs that are sure with no labels, and how many known matches are."""

    scores: Array
    known: int


def scored_shard(model: AutoModel, corpus: Corpus, cut: Cut) -> tuple[Candidates, Sure]:
    """Less the pairs that the cut cannot want."""
    corpus = model.weighed(replace(corpus, is_shard=True))
    least = model.least_reach(corpus, Cut(k=cut.k))
    known = model.known.rows_in(corpus)
    scored, _, sure = model.scored(corpus, least, known)
    candidates = replace(model, calibration=None).with_pool(corpus, scored, least.depth, known)
    floor = -np.inf if cut.k or cut.budget else HOPELESS if model.calibration else WORTH_A_LOOK - UNDER_THE_CUT
    if model.calibration and not model.calibration.withheld:
        floor = min(floor, model.calibration.threshold(1.0) - UNDER_THE_CUT)
    pool = candidates.pool.take(candidates.pool.score >= floor)
    return replace(candidates, pool=pool, reasons=None, known=NO_PAIRS), Sure(*sure)


def pieces_of(sizes: list[int], shard_size: int) -> list[list[Array]]:
    """Each piece's rows of each table. Records with the same few words can swamp a shard, which is then cut up."""
    count = max(1, round(sum(sizes) / shard_size / OVERFULL + 0.499))
    if count > 1:
        note("Very many records share the same few words, so they were compared only with some of each other.")
    return [[np.arange(piece, size, count) for size in sizes] for piece in range(count)]


def checked_for_drift[Result](
    model: AutoModel, is_fitted: bool, run: Callable[[AutoModel], tuple[Result, list[Sure]]]
) -> tuple[AutoModel, Result]:
    """`run` scores all shards. Where a saved model does not suit these records, it runs again as with no labels."""
    result, sure = run(model)
    if not (is_fitted and model.calibration and sure):
        return model, result
    scores, known = zip(*sure, strict=True)
    calibration = for_these(model.calibration, np.concatenate(scores), sum(known))
    if calibration.withheld and model.scorer:
        model = replace(model, calibration=calibration, scorer=None, encoder=None)
        return model, run(model)[0]
    return replace(model, calibration=calibration), result


def as_share(pairs: Scored, overlap: float) -> Scored:
    """One shard's part of the odds. In a shard that lacks a record's match, its other pairs score too well."""
    return pairs.with_score(np.where(pairs.score < IDENTICAL, pairs.score - np.float32(np.log(overlap)), pairs.score))


def summed_odds(parts: list[Scored]) -> Scored:
    """Each pair once."""
    pairs = Scored.stack(parts)
    if not pairs.size:
        return pairs
    pairs = pairs.take(np.argsort(pairs.keys, kind="stable"))
    firsts = np.flatnonzero(np.diff(pairs.keys, prepend=-1))
    return pairs.take(firsts).with_score(np.minimum(np.logaddexp.reduceat(pairs.score, firsts), IDENTICAL))
