"""One run, from files to pairs."""

from collections.abc import Sequence
from dataclasses import replace

from scblock.cutting.always import equal_key_pairs
from scblock.errors import ScblockError
from scblock.forecast import Room, forecast
from scblock.labels.clicks import read_relevance
from scblock.labels.known import Labels, labels_in_column, pooled, read_labels
from scblock.methods.auto import FEWEST_TO_LEARN, AutoModel
from scblock.methods.model import Model
from scblock.methods.nearest import NearestModel
from scblock.methods.recipes import TRAINING_OPTIONS, check_options_need_labels, list_changed_options, recipe_for
from scblock.options import flag, listed
from scblock.pairs import Pairs, Retrieved
from scblock.settings import Cut, Settings
from scblock.sharding.local import in_shards
from scblock.tables.fields import Field, check_fields, choose_fields, without_columns
from scblock.tables.sources import Source
from scblock.tables.table import Table
from scblock.text.corpus import Corpus
from scblock.text.correspondence import with_corresponding_columns
from scblock.text.records import Layout
from scblock.text.scripts import bridges_for
from scblock.text.stacking import read_any


def fit_and_block(
    left: Source, right: Source | None, train: Source | None, valid: Source | None, settings: Settings, lasting: bool
) -> tuple[Model, Pairs]:
    """Read, fit, retrieve and cut. A `lasting` model is fit to be saved."""
    tables = read_any(left, right, settings)
    model = new_model(settings, tables)
    labelled_tables, known, validation = read_all_labels(tables, train, valid, model, settings)
    model, retrieved = fit_on(labelled_tables, model, known, validation, settings, lasting)
    if len(labelled_tables[0]) > len(tables[0]):  # a log's other queries served the training alone
        return model, block_with(model, tables[0], tables[1], settings, (train, valid))
    return model, replace(retrieved, inputs=(train, valid)).pairs()


def check_options_for_labels(
    model: Model, known: Labels | None, validation: Labels | None, cut: Cut, is_persisted: bool
) -> None:
    """Refuse the options that would have no effect with these labels."""
    recipe, training, labels = model.recipe, model.settings, pooled(known, validation)
    if not labels:
        check_options_need_labels(recipe, training, cut, is_persisted)
        return
    if training.train_on_valid and not (known and validation):
        raise ScblockError("--train-on-valid needs matches in both --train and --valid. Give both, or leave it out.")
    for name in list_changed_options(training, TRAINING_OPTIONS):
        if isinstance(model, AutoModel) and len(labels) < FEWEST_TO_LEARN:
            raise ScblockError(
                f"{flag(name)} does not apply: an encoder is trained from {FEWEST_TO_LEARN} known matches, and the "
                f"labels have {len(labels)}. Label more, or leave it out."
            )
        if not isinstance(model, AutoModel) and recipe.supervised and not known:
            raise ScblockError(f"{flag(name)} does not apply: --valid trains nothing. Give --train, or leave it out.")


def fit_on(
    tables: list[Table],
    model: Model,
    known: Labels | None,
    validation: Labels | None,
    settings: Settings,
    lasting: bool,
) -> tuple[Model, Retrieved]:
    check_options_for_labels(model, known, validation, settings.cut, lasting)
    corpus, room = prepared(tables, model, settings)
    forced = equal_key_pairs(corpus, listed(settings.rules.always))
    if room and isinstance(model, AutoModel):
        fit = in_shards(corpus, model, pooled(known, validation), False, settings.cut, room, lasting)
    else:
        fit = model.fit(corpus, known, validation, settings.cut, lasting)
    candidates = fit.candidates.with_forced(forced, fit.judged)
    return fit.model, Retrieved(corpus, candidates, fit.judged, fit.model.summary(), settings, ())


def block_with(model: Model, left: Source, right: Source | None, settings: Settings, inputs: Sequence[object]) -> Pairs:
    """Read, retrieve and cut. `inputs` are the files that the model came from."""
    tables = read_any(left, right, settings)
    check_fields(model.layout.required, {0: tables[0], 1: tables[-1]})
    corpus, room = prepared(tables, model, settings)
    forced = equal_key_pairs(corpus, listed(settings.rules.always))
    if room and isinstance(model, AutoModel):
        candidates = in_shards(corpus, model, None, True, settings.cut, room, lasting=False).candidates
    else:
        candidates = model.candidates(corpus, settings.cut)
    return Retrieved(corpus, candidates.with_forced(forced), None, model.summary(), settings, inputs).pairs()


def new_model(settings: Settings, tables: list[Table]) -> Model:
    fields = choose_fields(tables[0], tables[-1], settings.rules.columns, settings.reserved())
    fields = without_columns(fields, listed(settings.rules.ignore), tables)
    if settings.method == "auto" and settings.rules.columns is None and not all(map(all, fields)):
        fields = with_corresponding_columns(fields, tables[0], tables[-1])
    return model_of(settings, fields, bridges_for(fields, tables))


def model_of(settings: Settings, fields: Sequence[Field], bridges: Sequence[str]) -> Model:
    recipe = recipe_for(settings.method)
    within = listed(settings.rules.within)
    layout = Layout(fields, within, recipe.search == "pool", recipe.retrieval, settings.training.image_column, bridges)
    training = settings.training
    if recipe.search != "pool":
        return NearestModel(recipe, training, layout)
    if list_changed_options(training, TRAINING_OPTIONS):  # an encoder that is named is tried at any table size
        training = replace(training, encoder=recipe.encoder_choice(training))
    return AutoModel(recipe, training, layout)


def read_all_labels(
    tables: list[Table],
    train: Source | None,
    valid: Source | None,
    model: Model,
    settings: Settings,
    needs_matches: bool = True,
) -> tuple[list[Table], Labels | None, Labels | None]:
    """A log may name queries that the left table lacks. They are added to it."""
    encoding = settings.reading.label_encoding
    if model.recipe.retrieval and len(tables) == 2:
        tables, (known, validation) = read_relevance(tables, [train, valid], model.layout.first_left_column, encoding)
    else:
        known, validation = (
            None if file is None else read_labels(file, tables, encoding, needs_matches) for file in (train, valid)
        )
    if settings.rules.label_column:
        known = pooled(known, labels_in_column(settings.rules.label_column, tables))
    settings.cut.check_labels(bool(known or validation))
    return tables, known, validation


def prepared(tables: list[Table], model: Model, settings: Settings) -> tuple[Corpus, Room | None]:
    """With the room for shards, where the tables do not fit the memory in one piece."""
    if model.recipe.retrieval and len(tables) == 1:
        raise ScblockError("--method dssm needs two tables: the queries, then the catalogue.")
    room = forecast(tables, settings.cut, model.recipe.search)
    corpus = Corpus.of(tables, model.layout)
    return corpus, room if all(map(len, corpus.sides)) else None
