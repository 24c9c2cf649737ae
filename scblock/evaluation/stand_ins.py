"""Tables that hold only ids, for pairs that are measured without their own tables."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scblock.arrays import TEXT, codes, pair_keys, whole
from scblock.errors import ScblockError
from scblock.labels.columns import IdPairs
from scblock.labels.files import IdClusters
from scblock.labels.pair_files import PairFile, sides_of
from scblock.labels.rows import source_key
from scblock.pairs import Pairs
from scblock.runtime import note
from scblock.tables.table import Origins, Table


def stand_in(ids: list[pa.Array]) -> Table:
    distinct_ids = pc.unique(pa.concat_arrays(ids))
    return Table("the pairs", distinct_ids, distinct_ids, "id", pa.table({}))


def _records_in(listed: IdPairs | IdClusters) -> pa.Table | None:
    if listed.sources is None:
        return None
    if isinstance(listed, IdClusters):
        return pa.table({"source": listed.sources, "id": listed.ids})
    return pa.table({"source": pa.concat_arrays(listed.sources), "id": pa.concat_arrays(listed[:2])})


def _stacked(file: PairFile, truth: IdPairs | IdClusters) -> Table:
    """Of three or more tables."""
    ours = _records_in(file.entities or file.pairs)
    theirs = _records_in(truth)
    assert ours is not None
    if theirs is None:  # then an id must name one record
        ids = truth.ids if isinstance(truth, IdClusters) else pa.concat_arrays(truth[:2])
        ids = ids.filter(pc.invert(pc.is_in(ids, ours["id"])))
        theirs = pa.table({"source": pa.repeat(pa.scalar("", TEXT), len(ids)), "id": ids})
    records = pa.concat_tables([ours, theirs])
    sources = whole(records["source"]).dictionary_encode()
    names, of_name = np.unique(list(map(source_key, sources.dictionary.to_pylist())), return_inverse=True)
    records = records.set_column(0, "source", pa.array(of_name[np.asarray(sources.indices)]))
    records = records.group_by(["source", "id"], use_threads=False).aggregate([])
    ids = whole(records["id"])
    origins = Origins(names.tolist(), np.asarray(records["source"]), [])
    return Table("the pairs", ids, ids, "id", pa.table({}), origins=origins)


def stand_in_tables(file: PairFile, truth: IdPairs | IdClusters, dedupe: bool | None) -> list[Table]:
    """Tables that hold just the ids named in the two files."""
    if file.pairs.sources:
        return [_stacked(file, truth)]
    ours = [file.pairs.first, file.pairs.second]
    if file.entities:  # lone records count too
        ours = [file.entities.ids.filter(sides_of(file.entities)[side]) for side in (0, -1)]
        dedupe = file.of_one_table if dedupe is None else dedupe
    if isinstance(truth, IdClusters) and truth.sources is not None and not dedupe:
        sides = [truth.ids.filter(pc.equal(truth.sources, side)) for side in ("left", "right")]
        if sum(map(len, sides)) == len(truth.ids):
            return [stand_in([ours[side], sides[side]]) for side in (0, 1)]
    if dedupe is None and file.of_one_table:
        dedupe = True
    if dedupe is None:
        dedupe = file.could_be_one_table() and (isinstance(truth, IdClusters) or _turns_pairs_round(truth, file.pairs))
        if dedupe:
            note("The pairs were taken to be of one table, so their order does not count. --link says otherwise.")
    if isinstance(truth, IdPairs):
        return [stand_in([*ours, *truth[:2]])] if dedupe else [stand_in([ours[side], truth[side]]) for side in (0, 1)]
    if not dedupe and file.entities:
        return [stand_in([own]) for own in ours]
    if not dedupe and len(ours[0]):
        raise ScblockError(
            "Clusters do not say which table an id is from. Give the tables with --left and --right, or --dedupe."
        )
    return [stand_in([*ours, truth.ids])]


def _turns_pairs_round(truth: IdPairs, pairs: IdPairs) -> bool:
    """Whether the truth lists pairs the other way round more often than chance explains."""
    ours, theirs, first, second = codes(pairs.first, pairs.second, truth.first, truth.second)
    straight, turned = (
        np.isin(keys, pair_keys(ours, theirs)).sum() for keys in (pair_keys(first, second), pair_keys(second, first))
    )
    return bool(turned > 0.01 * straight and not (first == second).all())


def around_search(pairs: Pairs, truth: IdPairs | IdClusters) -> list[Table]:
    """A search's tables hold only the records that asked and those that were found. The truth may name others."""
    asked, found = (table.ids for table in pairs.tables)
    if isinstance(truth, IdPairs):
        return [stand_in([asked, truth.first]), stand_in([found, truth.second])]
    is_new = pc.is_in(truth.ids, asked) if truth.sources is None else pc.equal(truth.sources, "left")
    return [stand_in([asked, truth.ids.filter(is_new)]), stand_in([found, truth.ids.filter(pc.invert(is_new))])]
