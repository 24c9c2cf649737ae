"""The free-text methods on three Chinese sets. Each model is fitted on training texts, then measured on held-out ones.

python -m benchmarks.text
"""

import numpy as np
import pandas as pd
from scipy.stats import spearmanr
from sklearn.linear_model import LogisticRegression

import scblock
from benchmarks.common import cached, folder_of, percent, read, table

TRAINING_PAIRS, TITLES = 640, 1_500
METHODS = {
    "BM25": {"method": "bm25"},
    "word-vectors": {"method": "word-vectors"},
    "multilingual MiniLM, untrained": {"method": "simcse", "epochs": 0},
    "simcse": {"method": "simcse"},
    "simbert": {"method": "simbert"},
}


def texts(*columns: pd.Series) -> pd.DataFrame:
    return pd.DataFrame({"text": pd.concat(columns, ignore_index=True)})


def fitted(similar: pd.DataFrame, corpus: pd.DataFrame, options: dict) -> scblock.Blocker:
    """Transformers get TRAINING_PAIRS pairs, and only simbert their labels. Word vectors get the whole corpus."""
    blocker, similar = scblock.Blocker(k=10, **options), similar.sample(TRAINING_PAIRS, random_state=0)
    if options["method"] == "word-vectors":
        return blocker.fit(corpus)
    labels = [(row, row + TRAINING_PAIRS) for row in range(TRAINING_PAIRS)] if options["method"] == "simbert" else None
    own = texts(similar.text1, similar.text2)
    return blocker.fit(own.head(10) if options.get("epochs") == 0 else own, train=labels)


def similar_sentence(options: dict) -> float:
    train, valid = (read(folder_of("zh-afqmc") / f"{part}.csv") for part in ("train", "valid"))
    blocker, valid = (
        fitted(train.query("label == '1'"), texts(train.text1, train.text2), options),
        valid.query("label == '1'"),
    )
    pairs = blocker.block(texts(valid.text1), texts(valid.text2))
    return scblock.evaluate(pairs, [(row, row) for row in range(len(valid))]).recall


def correlation(options: dict) -> float:
    train, test = (read(folder_of("zh-stsb") / f"{part}.csv") for part in ("train", "test"))
    blocker = fitted(train[train.label.astype(int) >= 4], texts(train.text1, train.text2), options)
    left, right = texts(test.text1), texts(test.text2)
    if options["method"] == "bm25":
        own = blocker.block(left, right, k=len(right)).to_pandas().query("left_id == right_id")
        scores = own.set_index("left_id").score.reindex(left.index, fill_value=0)
    else:
        scores = (blocker.embed(left)[1] * blocker.embed(right)[1]).sum(axis=1)
    return spearmanr(scores, test.label.astype(int)).statistic


def accuracy(options: dict) -> float:
    """A linear classifier on the vectors; for BM25, the vote of 10 neighbours. simbert pairs titles of a class."""
    corpus, test = (read(folder_of("zh-thucnews-titles") / f"{part}.csv") for part in ("valid", "test"))
    train, test = (own.sample(TITLES, random_state=0).reset_index(drop=True) for own in (corpus, test))
    ordered = train.sort_values("label", kind="stable").text.to_numpy()
    blocker = fitted(pd.DataFrame({"text1": ordered[::2], "text2": ordered[1::2]}), texts(corpus.text), options)
    if options["method"] == "bm25":
        near = blocker.block(texts(test.text), texts(train.text)).to_pandas()
        votes = near.assign(label=train.label[near.right_id].to_numpy()).groupby(["left_id", "label"]).score.sum()
        return float(np.mean(votes.unstack().idxmax(axis=1).reindex(test.index) == test.label))
    known, unknown = (blocker.embed(texts(own.text))[1] for own in (train, test))
    return LogisticRegression(C=10, max_iter=1_000).fit(known, train.label).score(unknown, test.label)


def main() -> None:
    def cell(name: str, task) -> str:
        return percent(cached(f"text/{name} {task.__name__}", lambda: {"value": task(METHODS[name])})["value"])

    rows = [[name, *(cell(name, task) for task in (similar_sentence, correlation, accuracy))] for name in METHODS]
    print(table(["", "zh-afqmc, recall at 10", "zh-stsb, Spearman", "zh-thucnews-titles, accuracy"], rows))


if __name__ == "__main__":
    main()
