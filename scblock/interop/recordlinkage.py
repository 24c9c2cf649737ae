"""scblock as an indexer for the recordlinkage package."""

from dataclasses import replace
from typing import Any, Unpack

import pandas

from scblock.blocker import Blocker, block, check_not_both
from scblock.errors import import_extra
from scblock.options import BlockOptions, takes_options
from scblock.settings import Reading
from scblock.tables.headers import fold
from scblock.tables.ids import ID_NAMES
from scblock.tables.sources import Source
from scblock.tables.table import Table, read_table

LABELS = "index label"


def _by_index(frame: pandas.DataFrame, role: str) -> Table:
    """recordlinkage names a record by its index label, whatever id column it has."""
    table = read_table(frame.assign(**{LABELS: frame.index.astype(str)}), Reading(LABELS), role)
    return replace(
        table, cells=table.cells.select([name for name in table.cells.column_names if fold(name) not in ID_NAMES])
    )


class Indexer(import_extra("recordlinkage.base", "recordlinkage").BaseIndexAlgorithm):  # type: ignore[misc]
    """Takes a fitted Blocker, or the options of one. Labels name records by their index labels."""

    @takes_options
    def __init__(
        self, blocker: Blocker | None = None, train: Source | None = None, **options: Unpack[BlockOptions]
    ) -> None:
        """`train` holds known matches, for a Blocker that is not fitted."""
        check_not_both(blocker and blocker.model, train, None)
        super().__init__()
        self.blocker, self.train = (blocker or Blocker()).changed(options), train

    def _rows(self, *frames: pandas.DataFrame) -> Any:
        tables = [
            _by_index(frame, role) for frame, role in zip(frames, ("the left table", "the right table"), strict=False)
        ]
        right = tables[1] if len(tables) > 1 else None
        if self.blocker.model:
            self.pairs = self.blocker.block(tables[0], right)
        else:
            self.pairs = block(tables[0], right, self.train, **self.blocker.settings.options())
        return self.pairs.rows

    def _link_index(self, left: pandas.DataFrame, right: pandas.DataFrame) -> pandas.MultiIndex:
        rows = self._rows(left, right)
        return pandas.MultiIndex(levels=[left.index, right.index], codes=[rows.left, rows.right])

    def _dedup_index(self, frame: pandas.DataFrame) -> pandas.MultiIndex:
        rows = self._rows(frame)  # recordlinkage puts the later record first
        return pandas.MultiIndex(levels=[frame.index, frame.index], codes=[rows.right, rows.left])
