"""Fit the weights that score pairs with no labels, on the public sets in many shapes.

    python -m benchmarks.fit_weights

It writes scblock/scoring/fixed_weights.json. Under out/weights/ it also writes, for each fold of FOLDS, weights that
were fitted without that fold's sets. The other benchmarks measure each set with those. Test splits are not used.
"""

import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.common import FOLDS, LEFT_OUT, DataSet, fold_of
from benchmarks.shapes import Shape, as_catalogue, records_of, reshaped, shape_of, tiny, with_no_matches
from benchmarks.workloads import generated_offers
from scblock.arrays import equal_pairs, sigmoid
from scblock.flow import new_model
from scblock.runtime import running, usable_cores
from scblock.scored import Scored
from scblock.scoring.beliefs import Beliefs
from scblock.scoring.crowding import crowding_of
from scblock.scoring.first_round import FirstRound
from scblock.scoring.linear import Features, Weights, matrix_of, names_of
from scblock.scoring.logistic import Sample, fit_logistic
from scblock.scoring.rivals import Rivals
from scblock.scoring.unlabelled import Context, Unlabelled
from scblock.scoring.weights import EXACT_VALUES, FIXED_WEIGHTS, FixedWeights, Turn
from scblock.search.pool import SMALL_DEPTH, PoolSearch, Reach
from scblock.settings import Reading, Settings
from scblock.tables.table import read_tables
from scblock.text.corpus import Corpus

SHAPES_EACH, TURNS, BOOST = 9, 2, 4
SAMPLED_PAIRS, WHOLE_SET_WEIGHT = 1_500, 4
TINY_EACH, TINY_WEIGHT = 4, 4
USUAL_DEGREE = 30
"""A record with more pairs in the pool counts no more than one with so many."""
SMALL_CLUSTER = 3
"""A match counts for less in the sparse weights where both its records have more partners than this."""
PRIOR_STRENGTH, TABLE_PRIOR_STRENGTH = 0.2, 15.0
"""A feature of a whole table has only as many values as there are tables, so its weight is held back more."""
OF_TABLES = ("matched_share", "second_partner_share", "sure_second_partner_share", "one_table")
FIXED = (*EXACT_VALUES, "encoder_lead", "left_", "right_")
OF_RIVALS = ("taken", "rival_lead", "rival_score", "_share", "one_table")


@dataclass
class Case:
    name: str
    fold: int | None
    weight: float
    corpus: Corpus
    first: FirstRound
    truth: Scored
    """Pairs of items, each with the share of its pairs of rows that match."""

    @cached_property
    def crowding(self) -> float:
        return crowding_of(self.corpus, self.first.pool, self.first.rivals)


class Examples(NamedTuple):
    names: list[str]
    features: np.ndarray
    matches: np.ndarray
    weights: np.ndarray
    partners: np.ndarray
    """The true ones of the pair's left record and of its right one."""

    def sparse(self) -> Examples:
        discount = np.minimum(1, SMALL_CLUSTER / np.maximum(self.partners.min(axis=0), 1))
        return self._replace(weights=self.weights * np.where(self.matches > 0, discount, 1))


def case_of(shape: Shape, fold: int | None, weight: float) -> Case:
    tables = read_tables(shape.tables[0], shape.tables[1] if shape.tables[1:] else None, Reading())
    corpus = Corpus.of(tables, new_model(Settings(), tables).layout).weighed()
    corpus = replace(
        corpus, weighted_by=replace(corpus.weighting, counts=np.empty(0), stored_rarity=corpus.weighting.rarity)
    )
    rows = Scored.of(*equal_pairs(shape.entities[0], shape.entities[-1]), 1.0)
    items = corpus.items_of(rows.take(rows.left < rows.right) if corpus.dedupe else rows)
    items = items.take(corpus.searchable(items))
    _, first, counts = np.unique(items.keys, return_index=True, return_counts=True)
    truth = items.take(first)
    truth = truth.with_score(counts / (corpus.left.copies.sizes[truth.left] * corpus.right.copies.sizes[truth.right]))
    return Case(shape.name, fold, weight, corpus, FirstRound.of(corpus, PoolSearch(corpus).pool(Reach())[0]), truth)


def shapes_of(data: DataSet) -> list[tuple[Shape, int | None, float]]:
    records, fold = records_of(data), fold_of(data.name)
    others = [(reshaped(data.name, records, seed), fold, 1) for seed in range(SHAPES_EACH)]
    others += [(shape(data.name, records), fold, 1) for shape in (as_catalogue, with_no_matches)]
    others += [(tiny(data.name, records, seed), fold, TINY_WEIGHT) for seed in range(TINY_EACH)]
    return [(shape_of(data.name, records), fold, WHOLE_SET_WEIGHT), *others]


def degrees(corpus: Corpus, graph: Scored, pairs: Scored) -> np.ndarray:
    counts = np.bincount(np.append(graph.left, graph.right + corpus.offset), minlength=corpus.size)
    return counts[np.stack([pairs.left, pairs.right + corpus.offset])]


def drawn(case: Case, pairs: Scored, rough: np.ndarray, features_at: Callable[[np.ndarray], Features]) -> Examples:
    """Mostly the pairs whose `rough` chance is in doubt or wrong. Each set's loss is per record."""
    corpus, ordered = case.corpus, pairs.ordered() if case.corpus.dedupe else pairs
    matches = np.maximum(case.truth.scores_of(ordered), 0)
    hardness = np.sqrt(np.abs(matches - rough) + rough * (1 - rough)) + 0.01
    chances = np.minimum(1, SAMPLED_PAIRS * case.weight * hardness / max(hardness.sum(), 1e-9))
    places = np.flatnonzero(np.random.default_rng(0).random(pairs.size) < chances)
    crowding = np.maximum(degrees(corpus, pairs, pairs.take(places)).min(axis=0) / USUAL_DEGREE, 1)
    records = min(len(corpus.left), len(corpus.right)) * len(corpus.sides) + 500
    features, weights = features_at(places), case.weight / records / crowding / chances[places]
    return Examples(
        names_of(features),
        matrix_of(features),
        matches[places],
        weights,
        degrees(corpus, case.truth, pairs.take(places)),
    )


def opening_examples(case: Case, first: FirstRound) -> Examples:
    """Without the columns' own features."""
    return drawn(case, first.pool, sigmoid(first.rough_scores / 2), lambda places: first.features_at(places)[:-1])


def one_sided_examples(case: Case) -> Examples:
    pool = case.first.pool
    pool = (Scored.stack([pool, pool.swapped()]) if case.corpus.dedupe else pool).best(SMALL_DEPTH)
    return opening_examples(
        case, FirstRound.of(case.corpus, pool, rivals=Rivals.of_left(pool, len(case.corpus.left), 0))
    )


def fit(examples: list[Examples], without: tuple[str, ...] = (), boost: float = 1) -> Weights:
    """Matches count `boost` times, so that the fit is closest nearer the cut. The constant takes that back."""
    names = examples[0].names
    used = [
        at for at, name in enumerate(names) if not name.startswith(FIXED) and not any(part in name for part in without)
    ]
    features, matches, weights = (np.concatenate(parts) for parts in list(zip(*examples, strict=True))[1:4])
    weights, matches = weights * (1 + (boost - 1) * matches), boost * matches / (1 + (boost - 1) * matches)
    kept, scale = weights > 0, 1e5 / weights.sum()
    sample = Sample(
        features[kept][:, used], matches[kept], scale * weights[kept], np.full(kept.sum(), -1), weights[kept]
    )
    strengths = np.array([TABLE_PRIOR_STRENGTH if names[at] in OF_TABLES else PRIOR_STRENGTH for at in used])
    fitted, _ = fit_logistic(sample, np.zeros(len(used)), strengths)
    fitted[used.index(names.index("constant"))] -= np.log(boost)
    return {names[at]: round(weight, 3) for at, weight in zip(used, fitted.tolist(), strict=True)} | EXACT_VALUES


def one_round(examples: list[Examples]) -> Weights:
    """With no later turn to tell large clusters from small ones, midway between the two."""
    sparse, alike = fit([own.sparse() for own in examples]), fit(examples)
    return {name: round((sparse[name] + alike[name]) / 2, 3) for name in sparse} | {
        name: 2 * own for name, own in EXACT_VALUES.items()
    }


def on_each(work: Callable, items: list) -> list:
    def on_one_thread(item):
        with running() as run:
            run.threads = 1
            return work(item)

    with ThreadPoolExecutor(usable_cores()) as pool:
        return list(pool.map(on_one_thread, items))


def fit_all(cases: list[Case]) -> FixedWeights:
    """Each turn learns from what the turns before it made of the same cases."""
    examples = on_each(lambda case: opening_examples(case, case.first), cases)
    nearest, clustered = on_each(fit, [[own.sparse() for own in examples], examples])
    one_sided = one_round(on_each(one_sided_examples, cases))
    weights = FixedWeights(nearest, clustered, one_sided, [])
    contexts: dict[str, Context] = {}

    def turn_examples(case: Case) -> tuple[Examples, Examples]:
        scorer = Unlabelled(PoolSearch(case.corpus), case.first, weights, case.crowding)
        if before := contexts.get(case.name):
            own_scores = scorer.opening(before.beliefs.pairs.with_score(before.beliefs.cosines)).own_scores
            before = replace(
                before,
                beliefs=before.beliefs._replace(own_scores=own_scores),
                hopeless=padded(before.hopeless, own_scores),
            )
        beliefs = scorer.revised(before, len(weights.turns) - 1) if before else scorer.opening(case.first.pool)
        context = contexts[case.name] = scorer.context(beliefs)
        similar = context.beliefs.pairs.with_score(context.beliefs.cosines)

        def features_at(places: np.ndarray) -> Features:
            return [*case.first.features(similar.take(places))[:-1], *context.features_at(places)]

        own = drawn(case, similar, sigmoid(context.beliefs.ties), features_at)
        return own.sparse(), own._replace(weights=own.weights * crowded_weight(case))

    for _ in range(TURNS):
        sparse, crowded = zip(*on_each(turn_examples, cases), strict=True)
        weights.turns.append(Turn(*on_each(lambda job: fit(*job), [(sparse, (), BOOST), (crowded, OF_RIVALS, BOOST)])))
    return weights


def padded(beliefs: Beliefs, like: np.ndarray) -> Beliefs:
    """With room for a turn's own scores, which are worked out only for the pairs that take that turn."""
    return beliefs._replace(own_scores=np.zeros((beliefs.pairs.size, *like.shape[1:]), np.float32))


def crowded_weight(case: Case) -> float:
    """Tables that have large clusters, and less so those that only look as if they had."""
    clustered = (
        np.mean(degrees(case.corpus, case.truth, case.truth).min(axis=0) > SMALL_CLUSTER) if case.truth.size else 0
    )
    return max(float(clustered > 0.5), 0.2 * case.crowding)


def all_cases() -> list[Case]:
    sets = [generated_offers(), *(DataSet(name) for fold in FOLDS for name in fold)]
    return on_each(lambda shape: case_of(*shape), [shape for data in sets for shape in shapes_of(data)])


def write(weights: FixedWeights, fold: int | None) -> None:
    LEFT_OUT.mkdir(parents=True, exist_ok=True)
    (FIXED_WEIGHTS if fold is None else LEFT_OUT / f"{fold}.json").write_text(
        json.dumps(weights.state(), indent=1) + "\n"
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        cases = all_cases()
        for fold in (None, *range(len(FOLDS))):
            write(fit_all([case for case in cases if fold is None or case.fold != fold]), fold)
