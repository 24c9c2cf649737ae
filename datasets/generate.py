"""Generate shop offers with near-miss model numbers. Every brand and product is made up.

    python datasets/generate.py FOLDER [LEFT_ROWS RIGHT_ROWS]

Writes tableA.csv, tableB.csv, matches.csv, a part of the matches as train.csv and valid.csv, and export.csv.
"""

import csv
import random
import string
import sys
from pathlib import Path

KINDS = (
    "camera lens tripod monitor laptop keyboard mouse router speaker headphones kettle toaster blender mixer "
    "vacuum drill sander charger projector printer scanner lamp heater fan radio watch tablet microphone"
).split()
TRAITS = (
    "wireless compact portable digital smart cordless professional slim rugged quiet foldable rechargeable "
    "stainless premium outdoor mini classic heavy-duty ergonomic waterproof"
).split()
COLOURS = "black white silver red blue green grey gold".split()
PITCHES = ["new", "sale", "free shipping", "best price", "genuine", "in stock", "with warranty", "boxed"]
MOST_LABELS = 10_000
Product = tuple[str, str, str, str, list[str], float]


def _word(rng: random.Random) -> str:
    return "".join(rng.choice("bcdfghklmnprstvz") + rng.choice("aeiou") for _ in range(rng.randint(2, 4)))


def _products(count: int, rng: random.Random) -> list[Product]:
    """In families whose members differ in one or two characters of the model number."""
    brands, lines = ([_word(rng) for _ in range(5 + count // each)] for each in (1_000, 60))
    products: list[Product] = []
    while len(products) < count:
        brand, line, kind = brands[int(len(brands) * rng.random() ** 2)], rng.choice(lines), rng.choice(KINDS)
        stem = "".join(rng.choices(string.ascii_uppercase, k=rng.randint(2, 3))) + f"-{rng.randint(10, 999)}"
        traits, price = rng.sample(TRAITS, 2), rng.lognormvariate(4.5, 1)
        for ending in rng.sample(range(40), rng.randint(1, 8)):
            model = f"{stem}{ending % 10}{('', 'S', 'X', 'B')[ending // 10]}"
            products.append((brand, line, kind, model, [*traits, rng.choice(COLOURS)], price * rng.uniform(0.8, 1.3)))
    rng.shuffle(products)
    return products[:count]


def _offer(product: Product, rng: random.Random) -> list[str]:
    brand, line, kind, model, traits, price = product
    words = [word for word in (brand.title(), line.title(), *traits, kind) if rng.random() < 0.8]
    if words and rng.random() < 0.2:
        at = rng.randrange(len(words))
        cut = rng.randrange(len(words[at]))
        words[at] = words[at][:cut] + words[at][cut + 1 :]
    if rng.random() < 0.97:
        words.insert(rng.randint(0, len(words)), model.replace("-", rng.choice(["-", "-", "", " "])))
    words += rng.sample(PITCHES, rng.randint(0, 2))
    cost = f"{price * rng.uniform(0.9, 1.1):.2f}" * (rng.random() < 0.8)
    return [" ".join(words), brand.title() * (rng.random() < 0.7), cost]


def _write(path: Path, header: list[str], rows) -> None:
    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(header)
        writer.writerows(rows)


def generate(folder: Path, left: int = 600, right: int = 900, seed: int = 0) -> Path:
    """Four in five left offers have a match, and one in ten of those has two."""
    rng, matched = random.Random(seed), 4 * left // 5
    products = _products(left + right, rng)
    offered = [*range(matched), *range(matched // 10)]
    offered += range(left, left + right - len(offered))
    rng.shuffle(offered)
    matches = sorted((product, row) for row, product in enumerate(offered) if product < left)
    folder.mkdir(parents=True, exist_ok=True)
    for name, prefix, own in (("tableA", "a", range(left)), ("tableB", "b", offered)):
        rows = ([f"{prefix}{row}", *_offer(products[product], rng)] for row, product in enumerate(own))
        _write(folder / f"{name}.csv", ["id", "title", "brand", "price"], rows)
    labelled = set(rng.sample(range(matched), min(3 * matched // 5, MOST_LABELS)))
    parts = {
        "matches": matches,
        "train": [pair for pair in matches if pair[0] in labelled and pair[0] % 4],
        "valid": [pair for pair in matches if pair[0] in labelled and not pair[0] % 4],
    }
    for name, pairs in parts.items():
        _write(folder / f"{name}.csv", ["ltable_id", "rtable_id", "label"], ([f"a{a}", f"b{b}", 1] for a, b in pairs))
    return folder


def write_export(folder: Path) -> None:
    """tableA.csv as a German spreadsheet would save it."""
    with (
        (folder / "tableA.csv").open() as source,
        (folder / "export.csv").open("w", encoding="cp1252", newline="") as file,
    ):
        rows = [[*row[:3], row[3].replace(".", ",")] for row in csv.reader(source)][1:]
        head = [["Artikelübersicht (generated)"], [], ["ArtikelID", "Bezeichnung", "Marke", "Preis €"]]
        csv.writer(file, delimiter=";", lineterminator="\n").writerows(head + rows)


if __name__ == "__main__":
    if len(sys.argv) not in (2, 4):
        raise SystemExit(__doc__)
    write_export(generate(Path(sys.argv[1]), *map(int, sys.argv[2:])))
