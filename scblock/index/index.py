"""Build, open, change and search a stored index."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Unpack

import numpy as np
import pyarrow as pa

from scblock.arrays import TEXT
from scblock.blocker import Blocker, check_not_both
from scblock.cutting.decision import DEFAULT_K, NOT_MEASURED, apply, decide
from scblock.errors import ScblockError, quoted
from scblock.files import check_output
from scblock.flow import fit_and_block
from scblock.forecast import check_fits_unsharded, forecast
from scblock.index.folder import FORMAT, is_index, read_manifest, sole_writer, version_of
from scblock.index.store import Store, rebuild, write_index
from scblock.methods.recipes import recipe_for
from scblock.options import (
    BlockOptions,
    CutOptions,
    OpenOptions,
    PathLike,
    QueryOptions,
    both_names,
    given,
    listed,
    takes_options,
)
from scblock.pairs import UNPAIRED, Pairs, note_unpaired
from scblock.runtime import running, say
from scblock.scored import Scored
from scblock.settings import Cut, Rules, Settings
from scblock.tables.cells import cell_text
from scblock.tables.documents import flat_record
from scblock.tables.fields import check_fields
from scblock.tables.headers import fold
from scblock.tables.ids import ID_NAMES
from scblock.tables.sources import Source
from scblock.tables.table import Origins, Table, empty_table, read_table, stack_tables
from scblock.text.keys import key_columns
from scblock.text.records import Layout


def _with_own_pairs(new: Table, rows: Scored, held: Table, layout: Layout, settings: Settings) -> tuple[Scored, Table]:
    """The new records are deduplicated with no labels, and join the right table."""
    if settings.cut.budget:
        raise ScblockError("--budget cannot be shared between the index and the new records. Cut with --k or --recall.")
    columns = [name for name in layout.columns_of(new, 0) if name]
    always = ["+".join(key_columns(new, name, 0)) for name in listed(settings.rules.always)]
    rules = Rules(columns, always=always, within=[both_names(name)[0] for name in layout.within])
    with running() as run:
        before = list(run.notes)
        own = fit_and_block(new, None, None, None, Settings(cut=Cut(k=settings.cut.k), rules=rules), lasting=False)[
            1
        ].rows
        run.notes[len(before) :] = [
            note for note in run.notes[len(before) :] if note != NOT_MEASURED and not note.startswith(UNPAIRED)
        ]
    origins = Origins(["index", "new"], np.repeat([0, 1], [len(held), len(new)]), held.paths)
    return Scored.stack([rows, own._replace(right=own.right + len(held))]), replace(
        stack_tables([held, new]), origins=origins
    )


class Index:
    """A table that is kept searchable on disk. An open index follows what other processes write to it.

    >>> index = Index.build([{"id": "a", "name": "red fan"}, {"id": "b", "name": "oak lamp"}], "index")
    >>> list(index.search({"id": "new", "name": "lamp, oak"}, k=1))
    [('new', 'b')]
    """

    def __init__(self, folder: PathLike, options: Mapping[str, Any]) -> None:
        """Use `Index.build` or `Index.open`."""
        self.folder, self.options = Path(folder), given(options)
        self.notes: list[str] = []
        """From the last change."""
        self._version: tuple[int, int] | None = None
        self._opened: Store | None = None
        self._copy: TemporaryDirectory[str] | None = None
        """Of an index that has an earlier format and cannot be written to."""
        self._store()

    @staticmethod
    @takes_options
    def open(folder: PathLike, **options: Unpack[OpenOptions]) -> Index:
        """`options` hold for every search and change. An index of an earlier format is first written anew.

        >>> len(Index.open(index.folder))
        2
        """
        return Index(folder, options)

    @staticmethod
    @takes_options
    def build(
        table: Source,
        folder: PathLike,
        model: Blocker | PathLike | None = None,
        train: Source | None = None,
        valid: Source | None = None,
        **options: Unpack[BlockOptions],
    ) -> Index:
        """Index `table`, which takes the place of the model's right table. With no model, one is fitted on it alone.

        >>> len(Index.build([{"id": "a", "name": "red fan"}], "fans"))
        1
        """
        check_output(folder, [table, model, train, valid], is_index)
        check_not_both(model, train, valid)
        if isinstance(model, Blocker):
            blocker = model.changed(options)
        else:
            blocker = Blocker(**options) if model is None else Blocker.load(model, **options)
        settings, recipe = blocker.settings, recipe_for(blocker.settings.method)
        if recipe.search not in ("pool", "dense"):
            raise ScblockError(
                f"--method {settings.method} cannot be stored as an index. Use auto, or one with an encoder."
            )
        with settings.running() as run:
            held = read_table(table, settings.reading.of_side(1), "the records")
            if blocker.model is None:
                # Fitting can work in shards, but writing the index cannot.
                check_fits_unsharded([held], settings.cut, recipe.search == "dense")
                left, right = (empty_table(["query"]), held) if recipe.retrieval else (held, None)
                blocker.fit(left, right, train, valid)
            else:
                forecast([held], settings.cut, "dense" if recipe.search == "dense" else "words")
            check_fields(blocker.fitted.layout.required, {1: held})
            with sole_writer(Path(folder)):
                write_index(Path(folder), blocker, held)
        index = Index(folder, {name: options.get(name) for name in ("threads", "progress", "device", "int8")})
        index.notes = [note for note in run.notes if note != NOT_MEASURED and not note.startswith(UNPAIRED)]
        return index

    def __len__(self) -> int:
        return sum(map(len, self._store().segments))

    def _migrate(self) -> None:
        say(f"{self.folder} has an earlier format, and is written anew.")
        if not os.access(self.folder, os.W_OK):
            self._copy = TemporaryDirectory()
            rebuild(self.folder, read_manifest(self.folder), Path(self._copy.name))
            self.folder = Path(self._copy.name)
            return
        with sole_writer(self.folder):
            if (manifest := read_manifest(self.folder))["format"] < FORMAT:  # another process may have been first
                rebuild(self.folder, manifest, self.folder)

    def _load(self) -> Store:
        manifest, before = read_manifest(self.folder), self._opened
        if manifest["format"] < FORMAT:
            self._migrate()
            return self._load()
        if before and before.manifest["model"] == manifest["model"]:
            return Store.of(self.folder, manifest, before.blocker)
        kept = {name: value for name, value in self.options.items() if name in ("device", "int8")}
        blocker = Blocker.load(self.folder / manifest["model"], **kept)
        blocker.settings_with(self.options)
        return Store.of(self.folder, manifest, blocker)

    def _store(self) -> Store:
        """As it is on disk now."""
        while (version := version_of(self.folder)) != self._version or self._opened is None:
            try:
                self._opened, self._version = self._load(), version
            except (OSError, ValueError, KeyError, TypeError, EOFError) as error:
                if version_of(self.folder) != version:  # a writer has just moved on: look again
                    continue
                if isinstance(error, ScblockError):
                    raise
                raise ScblockError(f"The index {self.folder} is damaged: {error}. Build it again.") from error
        return self._opened

    def _settings(self, options: Mapping[str, Any]) -> Settings:
        settings = self._store().blocker.settings
        return settings.changed(self.options).changed(options) if self.options or options else settings

    def _writable(self) -> Path:
        if self._copy:
            raise ScblockError("The index cannot be written to. Copy it to a folder that can.")
        return self.folder

    def add(self, records: Source, replace: bool = False) -> int:
        """Returns how many. An id that is there already is refused, unless `replace` is set.

        >>> index.add([{"id": "c", "name": "tea pot"}])
        1
        """
        settings = self._settings({})
        with settings.running() as run, sole_writer(self._writable()):
            store = self._store()
            table = read_table(records, settings.reading.of_side(1), "the records")
            check_fields(store.blocker.fitted.layout.required, {1: table})
            if table.id_column is None:
                raise ScblockError(
                    f"{table.name} has no id column. Records that are added need ids; name it with --id-column."
                )
            if not replace and (there := store.held(table.ids)):
                raise ScblockError(f"The index already holds the id(s) {quoted(there)}. Use --replace to replace them.")
            store.change(table.ids, [table])
        self.notes = run.notes
        return len(table)

    def _ids_in(self, source: Source, settings: Settings) -> pa.Array:
        if isinstance(source, list | tuple | set):
            return pa.array(list(map(cell_text, source)), TEXT)
        table = read_table(source, settings.reading.of_side(1), "the ids", needs_header=False)
        if table.id_column:
            return table.ids
        if table.cells.num_columns != 1:
            raise ScblockError(f"{table.name} has no id column. Name it with --id-column.")
        header = pa.array(table.cells.column_names, TEXT)
        return pa.concat_arrays([header[: len(self._store().held(header))], table.cells[0].combine_chunks()])

    def remove(self, ids: Source) -> int:
        """`ids` is a list of them, or a table with an id column. Returns how many.

        >>> index.remove(["a"])
        1
        """
        settings = self._settings({})
        with settings.running(), sole_writer(self._writable()):
            store, leaving = self._store(), self._ids_in(ids, settings)
            there = set(store.held(leaving))
            if unknown := [one for one in leaving.to_pylist() if one not in there]:
                raise ScblockError(f"The index does not hold the id(s) {quoted(unknown)}. Nothing was removed.")
            store.change(leaving, [])
        return len(there)

    def _one(self, record: dict[str, Any], settings: Settings) -> Table:
        """A column that the record leaves out is empty."""
        store = self._store()
        values = {fold(name): value for name, value in flat_record(record).items()}
        wanted = [fold(field.left) for field in store.blocker.fitted.layout.fields if field.left]
        if not any(name in values for name in wanted):
            raise ScblockError(f"The record has {quoted(values, 30)}, and the index compares {quoted(wanted, 30)}.")
        names = filter(None, (settings.reading.of_side(0).id_column, store.segments[0].facts["id_column"], *ID_NAMES))
        ids = pa.array([next((values[fold(name)] for name in names if fold(name) in values), "0")], TEXT)
        cells = {name: pa.array([value], TEXT) for name, value in (dict.fromkeys(wanted, "") | values).items()}
        return Table("the record", ids, ids, None, pa.table(cells))

    @takes_options
    def search(self, records: Source, among_new: bool = False, **options: Unpack[QueryOptions]) -> Pairs:
        """Partners for a table of new records, or for one as a dict. The new records stand on the left.

        With `among_new` they are also paired with each other, and `right_source` says `index` or `new`.

        >>> list(index.search([{"id": "new", "name": "red fans"}], k=1))
        [('new', 'a')]
        """
        store, settings = self._store(), self._settings(options)
        with settings.running() as run:
            if isinstance(records, dict):
                new = self._one(records, settings)
            else:
                named_now = bool(options.get("id_column") or self.options.get("id_column"))
                new = read_table(records, settings.reading.of_side(0), "the records", needs_id_column=named_now)
                check_fields(store.blocker.fitted.layout.required, {0: new})
            candidates, found = store.candidates(new, settings)
            decision = decide(settings.cut, candidates)
            rows = apply(decision, candidates)
            used, places = np.unique(rows.right, return_inverse=True)
            rows = Scored.of(rows.left, places, rows.score)
            held = store.table(found[used])
            if among_new:
                rows, held = _with_own_pairs(new, rows, held, store.blocker.fitted.layout, settings)
            note_unpaired([new], rows._replace(right=rows.left), settings.cut)
            summary = (
                {"pairs": rows.size, "index_rows": sum(map(len, store.segments))} | decision.summary() | run.summary()
            )
            return Pairs([new, held], rows, summary)

    @takes_options
    def search_text(self, text: str, **options: Unpack[CutOptions]) -> Pairs:
        """The text fills one new record's first column. Calibration is for whole records, so the default is k = 10.

        >>> list(index.search_text("fans", k=1))
        [('0', 'a')]
        """
        column = self._store().blocker.fitted.layout.first_left_column or "text"
        has_cut = (given(options) | self.options).keys() & CutOptions.__annotations__
        return self.search({column: text}, **(options if has_cut else CutOptions(k=DEFAULT_K)))
