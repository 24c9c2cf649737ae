"""The paper's tables, with its figures beside ours.

    python -m benchmarks.paper --profile cpu|paper [--sets A,B] [--blockers A,B] [--matchers A,B] [--engine URL]

`--matchers none` runs only the blockers. To add a blocker, add a row of options to a profile.
Tables and the chart go to out/paper/PROFILE/.
"""

import argparse
import time
from contextlib import nullcontext

import pandas as pd
from matplotlib.figure import Figure

import scblock
from benchmarks.common import MINILM, OUT, PAPER_SETS, DataSet, cached, left_out, percent, read, table

COLUMNS = {
    "abt-buy": ["name", "price", "description"],
    "amazon-google": ["manufacturer", "name", "price"],
    "walmart-amazon": ["name", "category", "brand", "modelno", "price"],
    "wdc": ["brand", "name", "price", "pricecurrency", "description"],
}
DEEPEST_K = {"wdc-block-medium": 100, "wdc-block-large": 200}
PUBLISHED_AT_5 = {
    "scblock": (99.5, 97.4, 95.9, 71.5),
    "bm25": (92.2, 93.6, 95.9, 59.4),
    "bm25-trigram": (98.1, 94.4, 96.9, 52.5),
    "barlow-twins": (94.7, 90.2, 92.8, 31.6),
    "simclr": (90.3, 91.9, 91.2, 34.8),
    "sbert": (74.3, 29.1, 30.6, 45.3),
    "autoencoder": (75.2, 82.5, 81.9, 43.2),
    "ctt": (77.2, 81.6, 81.4, 42.6),
}
PUBLISHED_TUNED = ("k = 5, 5,405", "k = 8, 10,904", "k = 12, 30,648", "k = 14, 70,000, 93.5")
TRAINED = ("scblock", "simclr", "barlow-twins", "sbert")
PLAIN = {name: {"method": name} for name in ("bm25", "bm25-trigram", "autoencoder", "ctt", "jedai")}
SMALL_TRANSFORMER = {"encoder": MINILM, "epochs": 2, "light_epochs": True}
PROFILES = {
    "paper": {
        "blockers": {name: {"method": name, "train_on_valid": name in ("scblock", "sbert")} for name in TRAINED}
        | PLAIN,
        "matchers": {"supcon": {}, "cross-encoder": {"epochs": 20}, "ditto": {"epochs": 20}, "magellan": {}},
        "pipelines": ("scblock", "bm25", "bm25-trigram", "auto"),
        "only_on": {},
    },
    "cpu": {
        "blockers": {name: {"method": name, "encoder": "ngram"} for name in TRAINED}
        | {"scblock, MiniLM": {"method": "scblock", "batch_size": 64, "learning_rate": 1e-4, **SMALL_TRANSFORMER}}
        | PLAIN,
        "matchers": {"supcon": {"encoder": "ngram"}, "magellan": {}}
        | {
            name: {"learning_rate": 1e-4, "max_tokens": 96, "batch_size": 16, **SMALL_TRANSFORMER}
            for name in ("cross-encoder", "ditto")
        },
        "pipelines": ("scblock, MiniLM", "auto"),
        "only_on": dict.fromkeys(("scblock, MiniLM", "matchers"), PAPER_SETS[:2]),
    },
    "roberta-cpu": {
        "blockers": {"scblock": {"method": "scblock", "epochs": 2, "batch_size": 64, "light_epochs": True}},
        "matchers": {},
        "pipelines": (),
        "only_on": {"scblock": PAPER_SETS[1:2], "auto": ()},
    },
}
CURVE = (1, 2, 3, 5, 8, 12, 20, 30, 50)


def read_paper_tables(data: DataSet) -> list[pd.DataFrame]:
    columns = COLUMNS["wdc" if data.name.startswith("wdc") else data.name]
    return [read(path).rename(columns={"title": "name"})[["id", *columns]] for path in data.tables]


def measures(data: DataSet, pairs: scblock.Pairs) -> dict:
    test = scblock.evaluate(pairs, data.test)
    whole = None if data.all_matches is None else scblock.evaluate(pairs, data.all_matches)
    return {
        "pairs": len(pairs),
        "recall": test.recall,
        "precision": test.labelled_precision,
        "quality": whole and whole.pair_quality,
    }


def run_blocker(data: DataSet, options: dict, cell: str) -> dict:
    tables = data.tables if options["method"] == "auto" else read_paper_tables(data)
    checkpoint = OUT / f"{cell}.checkpoint"
    deepest = {} if options["method"] == "auto" else {"max_k": DEEPEST_K.get(data.name, 50)}
    with left_out(data.name) if options["method"] == "auto" else nullcontext():
        pairs = scblock.block(*tables, **data.labels, checkpoint=checkpoint, progress=True, **deepest, **options)
    pairs.write(OUT / f"{cell}.parquet")
    asking, stages = min(table["rows"] for table in pairs.summary["tables"]), pairs.summary["stage_seconds"]
    learning = sum(stages.get(name, 0) for name in ("training", "word vectors", "column weights", "fitting the scorer"))
    cuts = [pairs.cut(budget=k * asking) if options["method"] == "auto" else pairs.cut(k=k) for k in CURVE]
    return {
        "at 5": measures(data, pairs.cut(k=5)),
        "tuned": measures(data, pairs) | {"cut": pairs.summary["cut"].partition(",")[0]},
        "curve": [(len(cut), scblock.evaluate(cut, data.test).recall) for cut in cuts],
        "training": learning,
        "blocking": pairs.summary["seconds"] - learning,
    }


def run_matcher(data: DataSet, name: str, options: dict, blockers: dict[str, str]) -> dict:
    started = time.perf_counter()
    matcher = scblock.Matcher(name, progress=True, **options).fit(*read_paper_tables(data), **data.labels)
    result = {"training": time.perf_counter() - started}
    for blocker, cell in blockers.items():
        matches = matcher.match(OUT / f"{cell}.parquet")
        result[blocker] = {
            "f1": scblock.evaluate(matches, data.test).labelled_f1,
            "seconds": matches.summary["seconds"],
        }
    return result


def blocker_tables(cells: dict, sets: list[str], blockers: dict) -> str:
    def published(blocker: str, name: str) -> str:
        row = PUBLISHED_AT_5.get(blockers[blocker]["method"])
        return f" ({row[PAPER_SETS.index(name)]})" if row and name in PAPER_SETS else ""

    def rows(text) -> list[list]:
        return [[b, *(text(cells[b, s], b, s) if (b, s) in cells else None for s in sets)] for b in blockers]

    def at_5(cell: dict, blocker: str, name: str) -> str:
        own = cell["at 5"]
        recall = f"**{percent(own['recall'])}**{published(blocker, name)}"
        return " / ".join([recall, percent(own["precision"], 0), percent(own["quality"], 0)])

    def tuned(cell: dict, blocker: str, name: str) -> str:
        own = cell["tuned"]
        return f"{own['cut'] + ', ' if blocker != 'auto' else ''}{own['pairs']:,}, {percent(own['recall'])}"

    theirs = ["scblock, published", *(PUBLISHED_TUNED[PAPER_SETS.index(s)] if s in PAPER_SETS else None for s in sets)]
    return (
        "At k = 5: **test recall** (published) / the paper's precision / pair quality on all known matches\n\n"
        + table(["", *sets], rows(at_5))
        + "\nTuned for 99.5% validation recall: k, pairs, test recall\n\n"
        + table(["", *sets], [theirs, *rows(tuned)])
    )


def pipeline_table(cells: dict, matched: dict, pipelines: list[str]) -> str:
    rows = []
    for (matcher, name), cell in matched.items():
        seconds = {b: cells[b, name]["blocking"] + cell[b]["seconds"] for b in pipelines}
        for b in pipelines:
            saved = max(seconds.values()) - seconds[b]
            rows.append(
                [
                    name,
                    matcher,
                    b,
                    percent(cell[b]["f1"]),
                    *(f"{s:.1f}" for s in (seconds[b], cells[b, name]["training"], saved)),
                ]
            )
    header = [
        "set",
        "matcher",
        "blocker",
        "test F1",
        "blocking + matching, s",
        "blocker's training, s",
        "saved a run, s",
    ]
    return "\nPipelines; time saved is against the slowest blocker of the set and matcher\n\n" + table(header, rows)


def draw(cells: dict, sets: list[str], profile: str) -> Figure:
    figure = Figure(figsize=(3.6 * len(sets) + 1.6, 3.8), layout="constrained")
    blockers = list(dict.fromkeys(blocker for blocker, _ in cells))
    for axes, name in zip(figure.subplots(1, len(sets), squeeze=False)[0], sets, strict=True):
        for number, blocker in enumerate(blockers):
            if (blocker, name) in cells:
                style = {"color": "black", "linewidth": 2.5} if blocker == "auto" else {"color": f"C{number}"}
                axes.plot(*zip(*cells[blocker, name]["curve"], strict=True), label=blocker, **style)
        axes.set(title=f"{name} ({profile} profile)", xscale="log", xlabel="pairs", ylabel="test recall")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--profile", choices=PROFILES, default="cpu")
    for name in ("--sets", "--blockers", "--matchers"):
        parser.add_argument(name, type=lambda text: text.split(";" if ";" in text else ","))
    parser.add_argument("--engine", help="a search server's URL; adds a row for BM25 on it")
    args = parser.parse_args()
    profile, sets, cells, matched = PROFILES[args.profile], args.sets or list(PAPER_SETS), {}, {}
    server = {"bm25, server": {"method": "bm25", "engine": args.engine}} if args.engine else {}
    blockers = {
        name: options
        for name, options in (profile["blockers"] | server | {"auto": {"method": "auto"}}).items()
        if name in (args.blockers or [name])
    }
    pipelines = [name for name in profile["pipelines"] if name in blockers]
    for name in sets:
        data, paths = DataSet(name), {blocker: f"paper/{args.profile}/{name}/{blocker}" for blocker in blockers}
        for blocker, options in blockers.items():
            if name in profile["only_on"].get(blocker, sets):
                cells[blocker, name] = cached(
                    paths[blocker], lambda d=data, o=options, p=paths[blocker]: run_blocker(d, o, p)
                )
        for matcher, options in profile["matchers"].items():
            if (
                name in profile["only_on"].get("matchers", sets)
                and matcher in (args.matchers or [matcher])
                and pipelines
            ):
                job = (data, matcher, options, {blocker: paths[blocker] for blocker in pipelines})
                matched[matcher, name] = cached(
                    f"paper/{args.profile}/{name}/{matcher} on {' + '.join(pipelines)}", lambda j=job: run_matcher(*j)
                )
    text = blocker_tables(cells, sets, blockers) + (pipeline_table(cells, matched, pipelines) if matched else "")
    (OUT / "paper" / args.profile / "tables.md").write_text(text)
    draw(cells, sets, args.profile).savefig(OUT / "paper" / args.profile / "recall-against-pairs.png", dpi=80)
    print(text)


if __name__ == "__main__":
    main()
