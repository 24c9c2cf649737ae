"""Generated people, in entities of any size."""

import itertools

import numpy as np
import pandas as pd

SYLLABLES = ["".join(letters) for letters in itertools.product("bdfgklmnprstvz", "aeiou", ("", "n", "r"))]


def mistyped(text, rng):
    at = rng.integers(len(text))
    return text[:at] + rng.choice(list("abcdefghik")) + text[at + 1 :]


def people(sizes, seed=0):
    """Entity n has sizes[n] records, each with two typing mistakes."""
    rng, rows = np.random.default_rng(seed), []
    for entity, size in enumerate(sizes):
        first, last, street, town = ("".join(rng.choice(SYLLABLES, 3)) for _ in range(4))
        name, address = f"{first} {last}", f"{rng.integers(1, 200)} {street} road"
        rows += [(entity, mistyped(name, rng), mistyped(address, rng), town) for _ in range(size)]
    table = pd.DataFrame(rows, columns=["entity", "name", "address", "town"])
    table = table.assign(id=[f"r{n}" for n in range(len(table))]).sample(frac=1, random_state=seed)
    return table.drop(columns="entity"), table[["id", "entity"]].rename(columns={"entity": "cluster"})


def matches_of(clusters):
    return {frozenset(pair) for _, own in clusters.groupby("cluster") for pair in itertools.combinations(own.id, 2)}


def recall_of(pairs, matches):
    return len(matches & set(map(frozenset, pairs))) / len(matches)


def f1_of(pairs, matches):
    pairs = set(map(frozenset, pairs))
    return 2 * len(pairs & matches) / (len(pairs) + len(matches))


def garbled(table, share, seed=0):
    """With that share of the characters replaced, in every column but the id."""
    rng = np.random.default_rng(seed)

    def garble(text):
        return "".join(rng.choice(list("abcdefghik")) if rng.random() < share else letter for letter in text)

    return table.assign(**table.drop(columns="id").map(garble))


def as_two_tables(table, clusters):
    """Each entity's first record on the left, and the matches as rows of ids."""
    first = ~clusters.cluster.duplicated()
    return table[first], table[~first], clusters[first].merge(clusters[~first], on="cluster")[["id_x", "id_y"]]
