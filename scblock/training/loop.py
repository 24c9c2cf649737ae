"""The one training loop."""

import time
from collections.abc import Callable
from itertools import islice

import numpy as np

from scblock.encoders.base import Trainable
from scblock.runtime import duration, say, stage, track
from scblock.training.checkpoints import checkpoint_file, resume, save_checkpoint
from scblock.training.objectives import Objective

WARM_UP = 0.05
SECONDS_BETWEEN_CHECKPOINTS = 60.0
PATIENCE = 2


def rate_at(step: int, steps: int) -> float:
    """A share of the full learning rate: up over the first steps, then straight down."""
    rising = max(1, round(WARM_UP * steps))
    return (step + 1) / rising if step < rising else max(steps - step, 1) / max(steps - rising, 1)


@stage("training")
def train(encoder: Trainable, objective: Objective, judge: Callable[[], float] | None = None) -> None:
    """With a `judge`, which scores the encoder after each epoch, stop early and keep the best."""
    corpus, schedule, seed = objective.corpus, objective.schedule, objective.settings.seed
    first_epoch = [batch.nodes for batch in objective.epoch(np.random.default_rng([seed, 0]))]
    if not first_epoch or not schedule.epochs:
        return
    steps = len(first_epoch) * schedule.epochs
    encoder.start(corpus, np.unique(np.concatenate(first_epoch)))
    objective.prepare(encoder)
    if (seconds := encoder.seconds_to_learn(corpus, np.concatenate(first_epoch)) * schedule.epochs) > 30:
        say(f"Training will take about {duration(seconds)} on this CPU. --encoder ngram takes seconds.")
    file = checkpoint_file(objective)
    done = resume(encoder, objective, file)
    saved_at = time.monotonic()
    saved = False
    # Each epoch and step has its own random stream, so that a resumed run ends where an unbroken one would.
    batches = (b for epoch in range(schedule.epochs) for b in objective.epoch(np.random.default_rng([seed, epoch])))
    best = judge() if judge else 0.0
    best_step = done
    best_weights = encoder.snapshot() if judge else None
    for step, batch in track(islice(enumerate(batches), done, None), steps - done):
        encoder.learn(
            corpus, batch, schedule.learning_rate * rate_at(step, steps), np.random.default_rng([seed, 1, step])
        )
        if file and (time.monotonic() - saved_at > SECONDS_BETWEEN_CHECKPOINTS or (saved and step + 1 == steps)):
            save_checkpoint(encoder, objective, step + 1, file)
            saved_at, saved = time.monotonic(), True
        if judge and (step + 1) % len(first_epoch) == 0:
            if (score := judge()) >= best:
                best, best_step, best_weights = score, step + 1, encoder.snapshot()
            elif step + 1 - best_step > PATIENCE * len(first_epoch):
                break
    if best_weights is not None:
        encoder.resume(best_weights)
    encoder.finish()
