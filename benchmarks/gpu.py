"""Time and GPU memory of the methods that use a transformer.

    python -m benchmarks.gpu

The network has roberta-base's size and random weights, since neither figure depends on what it knows.
"""

import tempfile
import time
from functools import partial

import torch
from transformers import BertConfig, BertModel, BertTokenizerFast

import scblock
from benchmarks.common import DataSet, table
from benchmarks.workloads import workload

ROBERTA_VOCABULARY, LEARNED_TOKENS = 50_265, 3_000


def save_network(data: DataSet, folder: str) -> None:
    lines = [line for file in data.tables for line in file.read_text().splitlines()]
    BertTokenizerFast().train_new_from_iterator([*lines, "[col] [val]"], LEARNED_TOKENS).save_pretrained(folder)
    BertModel(BertConfig(vocab_size=ROBERTA_VOCABULARY)).save_pretrained(folder)


def main() -> None:
    small, large = workload("offers-5k"), workload("offers-200k")
    with tempfile.TemporaryDirectory() as folder:
        save_network(small, folder)
        block = partial(scblock.block, method="scblock", encoder=folder, device="cuda")
        match = partial(scblock.match, encoder=folder, device="cuda")
        block(*small.tables, k=5)  # compiles the kernels
        scblock.block(*small.tables, **small.labels)
        works = {
            "`scblock`, trained on 1,200 × 5,500": partial(block, *small.tables, **small.labels),
            "`simclr`, trained on the same": partial(block, *small.tables, method="simclr"),
            "`--matcher ditto`, trained on the same": partial(match, *small.tables, **small.labels, matcher="ditto"),
            "Encoding and searching 10,000 × 200,000": partial(block, *large.tables, k=10),
        }
        rows = []
        for name, work in works.items():
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()
            started = time.perf_counter()
            work()
            rows.append(
                [name, f"{time.perf_counter() - started:.0f}", f"{torch.cuda.max_memory_reserved() / 2**30:.1f}"]
            )
    print(table([torch.cuda.get_device_name(), "Seconds", "GB on the GPU"], rows))


if __name__ == "__main__":
    main()
