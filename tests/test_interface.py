"""What an editor, `help()`, `--help` and `logging` show."""

import doctest
import inspect
import logging
import re
import time
from pathlib import Path

import pytest

import scblock
from scblock import runtime
from scblock.methods.recipes import RECIPES
from scblock.options import METHODS, BlockOptions
from scblock.settings import Settings

CLASSES = [getattr(scblock, name) for name in scblock.__all__ if name[0].isupper() and name != "ScblockError"]
INTERNAL = {"changed", "settings_with", "with_optional"}
METHODS_OF_CLASSES = [
    getattr(kind, name) for kind in CLASSES for name in vars(kind) if name[0] != "_" and name not in INTERNAL
]
FUNCTIONS = [getattr(scblock, name) for name in scblock.__all__ if name[0].islower()]
FUNCTIONS += filter(inspect.isfunction, METHODS_OF_CLASSES)
FANS = [{"name": "red fan"}, {"name": "oak lamp"}, {"name": "red fans"}]


@pytest.mark.parametrize("public", [*CLASSES, *FUNCTIONS], ids=lambda own: own.__qualname__)
def test_each_name_is_typed_and_has_an_example_that_runs(public, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, parameter in inspect.signature(public).parameters.items():
        assert parameter.kind != parameter.VAR_KEYWORD and (name == "self" or parameter.annotation != parameter.empty)
    pairs = scblock.block(FANS, budget=1)
    given = {"scblock": scblock, "pairs": pairs, "evaluation": scblock.evaluate(pairs, [(0, 2)])}
    given |= {"matches": scblock.match(FANS, pairs=pairs, matcher="score", threshold=-9)}
    if public.__qualname__.startswith("Index."):
        given["index"] = scblock.Index.build([{"id": "a", "name": "red fan"}, {"id": "b", "name": "oak lamp"}], "held")
    given |= {name: getattr(scblock, name) for name in scblock.__all__}
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(public), given, public.__qualname__, None, 0)
    assert example.examples and not doctest.DocTestRunner().run(example).failed


def test_the_declared_options_are_the_ones_that_act():
    assert set(BlockOptions.__annotations__) == set(Settings().options()) and list(RECIPES) == METHODS
    assert "recall" in inspect.signature(scblock.block).parameters and "recall: Cut for" in scblock.block.__doc__


def test_help_leads_with_ten_options(run):
    first, rest = run("block", "--help").stdout.split("Options:")[1].split("\n\n", 1)
    assert len(re.findall(r"^  -", first, re.MULTILINE)) == 10 and "\ndssm:\n  --category-column" in rest


def test_notes_and_stages_are_logged(caplog):
    with caplog.at_level(logging.INFO, "scblock"):
        pairs = scblock.block(FANS)
    assert [record.message for record in caplog.records if record.levelname == "WARNING"] == pairs.summary["notes"]
    assert {"reading", "scoring", "cutting"} <= set(caplog.messages)


def test_stage_times_are_exclusive_and_never_negative(monkeypatch):
    clock = [time.perf_counter()]
    monkeypatch.setattr(runtime.time, "perf_counter", lambda: clock[0])
    with runtime.running() as run, runtime.stage("outer"):
        clock[0] += 1
        with runtime.stage("inner"):
            clock[0] += 4
        assert run.summary()["stage_seconds"] == pytest.approx({"outer": 1, "inner": 4})
        clock[0] += 2
    assert run.summary()["stage_seconds"] == pytest.approx({"outer": 3, "inner": 4})


def test_the_report_shows_only_finished_stages(run, small):
    run("block", *small.files, "-o", "pairs.csv", "--report", "report.html")
    section = Path("report.html").read_text().split("Time per stage")[1].split("</section>")[0]
    seconds = dict(re.findall(r"<th>(.+?)</th>.*?</span> (\S+) s", section))
    assert "scoring" in seconds and "report" not in seconds
    assert not any(value.startswith("-") for value in seconds.values())


def test_search_loss_in_a_thread_reaches_the_summary():
    with runtime.running(threads=2) as run:
        runtime.parallel_map(runtime.report_loss, [0.1, 0.3, 0.2])
    assert run.summary()["search_loss"] == 0.3
