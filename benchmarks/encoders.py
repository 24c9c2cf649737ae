"""The n-gram encoder against MiniLM, with no columns picked by hand.

python -m benchmarks.encoders
"""

import json
import sys

import numpy as np

import scblock
from benchmarks.common import MINILM, OUT, PAPER_SETS, SCBLOCK, DataSet, cached, percent, read, table, timed

PLAIN_EPOCHS = 3


def command(data: DataSet, *options: object) -> dict:
    labels = [f"--{part}={file}" for part, file in data.labels.items()]
    run = timed([*SCBLOCK, "block", *data.tables, *labels, *options, "-o", OUT / "pairs.csv", "--json"])
    return {"wall": run["wall"], "gb": run["gb"], "recall": scblock.evaluate(OUT / "pairs.csv", data.test).recall}


def serialized(path) -> dict[str, str]:
    rows = read(path).set_index("id").to_dict("index")
    return {key: " ".join(f"[COL] {name} [VAL] {value}" for name, value in row.items()) for key, row in rows.items()}


def plain_fine_tuning(data: DataSet) -> dict:
    """What a user of sentence-transformers would write: in-batch softmax on the matches, then encode."""
    import torch
    from sentence_transformers import SentenceTransformer

    torch.manual_seed(0)
    model, (left, right) = SentenceTransformer(MINILM, device="cpu"), map(serialized, data.tables)
    model.max_seq_length = 128
    optimizer = torch.optim.AdamW(model.train().parameters(), 2e-5)
    matches = read(data.labels["train"]).query("label == '1'")
    for epoch in range(PLAIN_EPOCHS):
        for batch in np.array_split(matches.sample(frac=1, random_state=epoch).to_numpy(), len(matches) // 32):
            a, b = (
                model(model.tokenize([own[key] for key in batch[:, side]]))["sentence_embedding"]
                for side, own in enumerate((left, right))
            )
            torch.nn.functional.cross_entropy(20 * a @ b.T, torch.arange(len(a))).backward()
            optimizer.step()
            optimizer.zero_grad()
    a, b = (model.encode(list(own.values())) for own in (left, right))
    right_ids = np.array(list(right))
    pairs = {(key, other) for key, row in zip(left, a @ b.T, strict=True) for other in right_ids[np.argsort(-row)[:5]]}
    truth = data.pair_set(data.test.query("label == '1'"))
    return {"recall": len(pairs & truth) / len(truth)}


def inference(data: DataSet) -> dict:
    """Untrained MiniLM. Loading the model is not timed."""
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(MINILM, device="cpu")
    model.max_seq_length = 128

    result = {}
    for name, options in {"plain": {"encoder": model}, "scblock": {}, "scblock --int8": {"int8": True}}.items():
        pairs = scblock.block(*data.tables, **{"method": "scblock", "encoder": MINILM, "k": 5} | options)
        spent = pairs.summary["stage_seconds"]["encoding"]
        result[name] = [spent, *(scblock.evaluate(pairs, own).recall for own in (data.test, data.all_matches))]
    return result


def main() -> None:
    rows = []
    for data in map(DataSet, PAPER_SETS):
        runs = [
            cached(f"encoders/{data.name} {name}", lambda d=data, o=options: command(d, *o))
            for name, options in {
                "k5": ("--method=scblock", "--encoder=ngram", "--k=5"),
                "tuned": ("--method=scblock", "--encoder=ngram"),
                "auto": (),
            }.items()
        ]
        times = [f"{run['wall']:.1f}" for run in runs[1:]]
        rows.append([data.name, percent(runs[0]["recall"]), times[0], f"{runs[1]['gb']:.1f}", times[1]])
    print(table(["", "n-gram encoder: test recall at k = 5", "its command, s", "GB", "default method, s"], rows))
    data = DataSet("amazon-google")
    plain = cached("encoders/plain", lambda: timed([sys.executable, "-m", "benchmarks.encoders", data.name]))
    print(f"Plain fine-tuning on {data.name}: {plain['wall']:.0f} s, recall {percent(plain['recall'])} at k = 5\n")
    rows = [
        [name, f"{seconds:.1f}", percent(test), percent(whole, 2)]
        for name, (seconds, test, whole) in cached("encoders/inference", lambda: inference(data)).items()
    ]
    print(table([f"Untrained MiniLM on {data.name}", "Encoding, s", "Test recall at k = 5", "On all matches"], rows))


if __name__ == "__main__":
    print(json.dumps(plain_fine_tuning(DataSet(sys.argv[1])))) if sys.argv[1:] else main()
