"""Pairwise F1 of `match` over whole tables, with no options, and Splink beside it on the people data.

    python -m benchmarks.entities [SET ...]

Labelled pairs count as found, as in DIAL's figures. Run benchmarks.fit_weights first.
"""

import logging
import sys
import time

import numpy as np
import pandas as pd

import scblock
from benchmarks.common import DataSet, cached, left_out, percent, read, table
from scblock.labels.known import Labels, read_labels
from scblock.settings import Reading
from scblock.tables.table import read_tables

PEOPLE = "splink-historical-50k"
SETS = ("abt-buy", "amazon-google", "walmart-amazon", "dblp-acm", "dblp-scholar", "musicbrainz-20k", PEOPLE, "cddb")
LABELS = ("none", "10", "30", "100", "a fifth")


def measure(data: DataSet, kind: str) -> dict:
    tables = read_tables(data.tables[0], (*data.tables, None)[1], Reading())
    truth, rng = read_labels(data.all_matches, tables), np.random.default_rng(1)
    if kind == "a fifth":
        chosen = (rng.random(truth.entities.max() + 1) < 0.2)[truth.entities]
    else:
        chosen = np.sort(rng.choice(len(truth), 0 if kind == "none" else int(kind), replace=False))
    with left_out(data.name):
        matches = scblock.match(*tables, train=Labels(truth.matches.take(chosen), data.dedupe) or None)
    f1 = 2 * matches.rows.among(truth.matches).sum() / (len(matches) + len(truth))
    return {"f1": f1, "seconds": matches.summary["seconds"]}


def with_splink(data: DataSet) -> dict:
    """Set up as Splink's own example for this table is, with connected components at each threshold."""
    import splink.comparison_library as compare
    from splink import DuckDBAPI, Linker, SettingsCreator, block_on

    logging.disable(logging.WARNING)
    people, started, database = pd.read_csv(data.tables[0], dtype=str), time.perf_counter(), DuckDBAPI()
    keys = [("first_name", "surname"), ("surname", "dob"), ("first_name", "dob"), ("postcode_fake", "first_name")]
    keys += [("postcode_fake", "surname"), ("dob", "birth_place"), ("postcode_fake", "dob")]
    comparisons = [
        compare.NameComparison("first_name"),
        compare.NameComparison("surname"),
        compare.DateOfBirthComparison("dob", input_is_string=True),
        compare.PostcodeComparison("postcode_fake"),
        *(
            compare.ExactMatch(name).configure(term_frequency_adjustments=True)
            for name in ("birth_place", "occupation")
        ),
    ]
    rules = [block_on(*own) for own in keys]
    linker = Linker(
        database.register(people), SettingsCreator("dedupe_only", comparisons, rules, unique_id_column_name="id")
    )
    linker.training.estimate_probability_two_random_records_match(
        [block_on("first_name", "surname", "dob")], recall=0.6
    )
    linker.training.estimate_u_using_random_sampling(max_pairs=5e6, seed=0)
    for rule in (block_on("first_name", "surname"), block_on("dob")):
        linker.training.estimate_parameters_using_expectation_maximisation(rule)
    scored, result = linker.inference.predict(), {}
    for threshold in (0.5, 0.95):
        clusters = linker.clustering.cluster_pairwise_predictions_at_threshold(scored, threshold).as_record_list()
        result.setdefault("seconds", time.perf_counter() - started)
        found = pd.DataFrame(clusters)[["id", "cluster_id"]]
        result[str(threshold)] = scblock.evaluate(found, read(data.folder / "clusters.csv")).entities["pairwise_f1"]
    return result


def main() -> None:
    rows = []
    for data in map(DataSet, sys.argv[1:] or SETS):
        runs = [cached(f"entities/{data.name} {kind}", lambda d=data, k=kind: measure(d, k)) for kind in LABELS]
        rows.append([data.name, *(percent(run["f1"]) for run in runs), f"{runs[0]['seconds']:.1f}"])
    print(table(["Labels", *LABELS, "Seconds with none"], rows))
    if PEOPLE in (sys.argv[1:] or SETS):
        run = cached("entities/splink", lambda: with_splink(DataSet(PEOPLE)))
        print(f"Splink: {percent(run['0.5'])} at 0.5 and {percent(run['0.95'])} at 0.95, in {run['seconds']:.0f} s.")


if __name__ == "__main__":
    main()
