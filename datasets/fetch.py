"""Fetch a public data set and print its folder.

    python datasets/fetch.py NAME [ZIP]

A folder NAME under $SCBLOCK_DATA serves instead. ZIP is a WDC-Block archive that you downloaded.
"""

import json
import os
import sys
import zipfile
from pathlib import Path

import pooch
import pyarrow as pa
import pyarrow.csv

HERE = Path(__file__).parent
MANIFEST = json.loads((HERE / "manifest.json").read_text(encoding="utf-8"))
FILES = ("train.csv", "valid.csv", "test.csv", "tableB.csv", "tableA.csv")
HINTS = ("cluster_id", "page_url")
"""Columns of the published WDC tables that give the answer away."""


def unpack(archive: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(archive) as opened:
        members = {Path(name).name: name for name in opened.namelist()}
        for name in FILES:
            with opened.open(members[name]) as file:
                header = file.readline().decode().strip().split(",")
                kept = [column for column in header if column not in HINTS]
                table = pyarrow.csv.read_csv(
                    file,
                    pyarrow.csv.ReadOptions(column_names=header),
                    pyarrow.csv.ParseOptions(newlines_in_values=True),
                    pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(header, pa.string()), include_columns=kept),
                )
            pyarrow.csv.write_csv(table, folder / "unpacking")
            (folder / "unpacking").replace(folder / name)


def fetch(
    name: str, archive: Path | None = None, downloads: Path = HERE / "downloads", manifest: dict = MANIFEST
) -> Path:
    if name not in manifest:
        raise SystemExit(f"No data set {name!r}. Choose from {', '.join(manifest)}.")
    entry, folder = manifest[name], downloads / name
    if archive is None and (own := os.environ.get("SCBLOCK_DATA")) and (Path(own) / name).is_dir():
        return Path(own) / name
    for file, checksum in entry.get("files", {}).items() if archive is None else ():
        fetched = Path(pooch.retrieve(entry["url"] + file, f"sha256:{checksum}", file, folder))
        archive = fetched if fetched.suffix == ".zip" and not (folder / FILES[-1]).exists() else None
    if archive:
        unpack(archive, folder)
    if not (folder / FILES[-1]).exists():
        raise SystemExit(
            f"{name} is not fetched automatically. It comes from {entry['origin']}. See datasets/README.md."
        )
    return folder


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        raise SystemExit(__doc__)
    print(fetch(sys.argv[1], Path(sys.argv[2]) if sys.argv[2:] else None))
