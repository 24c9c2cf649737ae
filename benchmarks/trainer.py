"""Training throughput against sentence-transformers' trainer, with the same model, batches, loss and precision.

    python -m benchmarks.trainer --device cuda
    python -m benchmarks.trainer --device cpu --model MODEL --batch-size 64 --steps 3

It needs `pip install 'sentence-transformers[train]'`. A CPU run uses one thread and counts CPU seconds, so that other
processes do not affect it. Loading the model and a warm-up run are not timed; tokenization is.
"""

import argparse
import gc
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from itertools import chain, count, islice

import numpy as np
import torch
from sentence_transformers import SentenceTransformerTrainer, SentenceTransformerTrainingArguments

from benchmarks.common import PAPER_SETS, DataSet, table
from benchmarks.paper import read_paper_tables
from datasets import Dataset
from scblock.encoders.base import Batch
from scblock.encoders.devices import uses_bfloat16
from scblock.encoders.opening import open_encoder
from scblock.encoders.optimizer import WEIGHT_DECAY
from scblock.encoders.transformer import TransformerEncoder
from scblock.labels.known import read_labels
from scblock.methods.recipes import PAPER_MODEL, RECIPES
from scblock.runtime import running
from scblock.settings import Reading, Training
from scblock.tables.fields import choose_fields
from scblock.tables.table import read_tables
from scblock.text.corpus import Corpus
from scblock.text.records import Layout
from scblock.training.examples import Examples
from scblock.training.loop import train
from scblock.training.losses import supervised_contrastive
from scblock.training.objectives import Objective, SupervisedContrast


class FixedBatches(Objective):
    """One epoch of the first `step_count` batches of SC-Block's sampler."""

    def __init__(self, data: DataSet, settings: Training, step_count: int) -> None:
        tables = read_tables(*read_paper_tables(data), Reading())
        corpus = Corpus.of(tables, Layout(choose_fields(*tables)))
        examples = Examples.of(corpus, read_labels(data.labels["train"], tables))
        super().__init__(corpus, examples, replace(RECIPES["scblock"].schedule_for(settings), epochs=1), settings)
        sampler = SupervisedContrast(corpus, examples, self.schedule, settings)
        epochs = (sampler.epoch(np.random.default_rng(epoch)) for epoch in count())
        self.batches = list(islice(chain.from_iterable(epochs), step_count))

    def epoch(self, rng: np.random.Generator) -> Iterator[Batch]:
        return iter(self.batches)


class ContrastiveLoss(torch.nn.Module):
    """scblock's loss for the reference trainer. A label holds the nodes of an anchor and of its positive."""

    def __init__(self, model: torch.nn.Module, objective: Objective) -> None:
        super().__init__()
        self.model, self.entities, self.text_codes = model, objective.examples.entity, objective.corpus.text_codes

    def forward(self, columns: list[dict], labels: torch.Tensor) -> torch.Tensor:
        vectors = torch.cat([self.model(features)["sentence_embedding"] for features in columns])
        vectors, nodes = torch.nn.functional.normalize(vectors.float()), labels.T.ravel().cpu().numpy()
        value, gradient = supervised_contrastive(vectors.detach(), self.entities[nodes], self.text_codes[nodes])
        return value + ((vectors - vectors.detach()) * gradient).sum()


def prepare_scblock(encoder: TransformerEncoder, objective: FixedBatches, directory: str) -> Callable[[], object]:
    return partial(train, encoder, objective)


def prepare_reference(
    encoder: TransformerEncoder, objective: FixedBatches, directory: str, **options: object
) -> Callable[[], object]:
    pairs = [batch.nodes.reshape(2, -1).T for batch in objective.batches]
    nodes = np.concatenate(pairs)
    anchors, positives = map(objective.corpus.texts, nodes.T)
    row_batches = np.split(np.arange(len(nodes)), np.cumsum([len(rows) for rows in pairs])[:-1])
    arguments = SentenceTransformerTrainingArguments(
        directory,
        num_train_epochs=1,
        per_device_train_batch_size=objective.schedule.batch_size,
        batch_sampler=lambda *_, **__: [rows.tolist() for rows in row_batches],
        learning_rate=objective.schedule.learning_rate,
        weight_decay=WEIGHT_DECAY,
        bf16=uses_bfloat16(encoder.device),
        use_cpu=encoder.device.type == "cpu",
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
        **options,
    )
    encoder.model.max_seq_length = encoder.max_tokens
    dataset = Dataset.from_dict({"anchor": anchors, "positive": positives, "label": nodes.tolist()})
    loss = ContrastiveLoss(encoder.model, objective)
    return SentenceTransformerTrainer(encoder.model, arguments, dataset, loss=loss).train


def measure_throughput(prepare: Callable, model: str, objective: FixedBatches) -> float:
    """Records a second. An anchor and its positive are two records."""
    is_cuda = objective.settings.device == "cuda"
    read_clock = time.perf_counter if is_cuda else time.process_time
    gc.collect()
    with tempfile.TemporaryDirectory() as directory, redirect_stdout(None):
        run_training = prepare(open_encoder(model, objective.settings), objective, directory)
        started = read_clock()
        run_training()
        if is_cuda:
            torch.cuda.synchronize()
        return sum(len(batch.nodes) for batch in objective.batches) / (read_clock() - started)


def measure_reference(model: str, objective: FixedBatches, worker_count: int) -> tuple[float, bool]:
    """Records a second, and whether the batch needed gradient checkpointing to fit in memory."""
    prepare = partial(prepare_reference, dataloader_num_workers=worker_count)
    try:
        return measure_throughput(prepare, model, objective), False
    except torch.OutOfMemoryError:
        pass  # the traceback holds the activations until this block ends
    return measure_throughput(partial(prepare, gradient_checkpointing=True), model, objective), True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", choices=("cpu", "cuda"), required=True)
    parser.add_argument("--model", default=PAPER_MODEL)
    parser.add_argument("--sets", type=lambda text: text.split(","), default=PAPER_SETS)
    parser.add_argument("--batch-size", type=int, default=1_024, help="anchors in a batch")
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--workers", type=int, default=0, help="the reference trainer's dataloader_num_workers")
    args = parser.parse_args()
    settings = Training(device=args.device, batch_size=args.batch_size)
    header = ["Set", "sentence-transformers, records/s", "scblock, records/s", "Ratio"]
    rows = []
    with running(threads=1 if args.device == "cpu" else None):
        warm_up = FixedBatches(DataSet(args.sets[0]), replace(settings, batch_size=8), 1)
        measure_reference(args.model, warm_up, 0)
        measure_throughput(prepare_scblock, args.model, warm_up)
        for name in args.sets:
            objective = FixedBatches(DataSet(name), settings, args.steps)
            throughput = measure_throughput(prepare_scblock, args.model, objective)
            reference, is_checkpointed = measure_reference(args.model, objective, args.workers)
            suffix = " (gradient checkpointing)" * is_checkpointed
            rows.append([name, f"{reference:,.1f}{suffix}", f"{throughput:,.1f}", throughput / reference])
    print(torch.cuda.get_device_name() if args.device == "cuda" else "One CPU thread", f"torch {torch.__version__}")
    print(table(header, rows))


if __name__ == "__main__":
    main()
