"""Each loss and its gradient against a plain loop that torch differentiates."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from scblock.arrays import unit
from scblock.training import losses
from scblock.training.heads import REDUNDANCY_WEIGHT, barlow_twins

seeds = st.integers(0, 10_000)
libraries = pytest.mark.parametrize("library", ["numpy", "cpu", *["cuda"] * torch.cuda.is_available()])


def assert_agrees(library, loss, loop, vectors):
    """`library` is numpy, or the device of a torch tensor."""
    tensor = torch.tensor(vectors, requires_grad=True)
    expected = loop(tensor) + 0 * tensor.sum()
    expected.backward()
    inputs = vectors if library == "numpy" else torch.tensor(vectors, device=library)
    value, gradient = loss(inputs)
    assert value == pytest.approx(expected.item(), abs=1e-9)
    assert (type(gradient), gradient.device) == (type(inputs), inputs.device)
    np.testing.assert_allclose(gradient.tolist(), tensor.grad.numpy(), atol=1e-9)


@libraries
@given(seed=seeds)
def test_supervised_contrastive(library, seed):
    rng = np.random.default_rng(seed)
    vectors, entities, text_codes = unit(rng.normal(size=(9, 5))), rng.integers(5, size=9), rng.integers(12, size=9)

    def loop(v):
        terms = []
        for i in range(9):
            positives = [j for j in range(9) if j != i and entities[j] == entities[i]]
            included = [j for j in range(9) if j in positives or text_codes[j] != text_codes[i]]
            total = sum(torch.exp(v[i] @ v[j] / 0.07) for j in included)
            if positives:
                terms.append(-sum(torch.log(torch.exp(v[i] @ v[p] / 0.07) / total) for p in positives) / len(positives))
        return sum(terms) / len(terms)

    assert_agrees(library, lambda v: losses.supervised_contrastive(v, entities, text_codes), loop, vectors)


@libraries
@given(seed=seeds)
def test_cosine_regression(library, seed):
    rng = np.random.default_rng(seed)
    vectors, targets = unit(rng.normal(size=(8, 5))), rng.integers(2, size=4)
    assert_agrees(
        library,
        lambda v: losses.cosine_regression(v, targets),
        lambda v: sum((v[i] @ v[i + 4] - targets[i]) ** 2 for i in range(4)) / 4,
        vectors,
    )


@libraries
@given(seed=seeds)
def test_triplet(library, seed):
    rng = np.random.default_rng(seed)
    vectors, margins = unit(rng.normal(size=(12, 5))), rng.choice([0.2, 0.4, -np.inf], (4, 8))
    np.fill_diagonal(margins, -np.inf)

    def loop(v):
        total = 0
        for i in range(4):
            hinges = [torch.relu(v[i] @ v[4 + j] + margins[i, j] - v[i] @ v[4 + i]) for j in range(8)]
            total += hinges[4 + i] + max(hinges)
        return total / 4

    assert_agrees(library, lambda v: losses.triplet(v, margins), loop, vectors)


def test_barlow_twins():
    first, second = torch.randn(2, 6, 4, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    c = first.T @ second / 6
    loop = sum((1 - c[i, j]) ** 2 if i == j else REDUNDANCY_WEIGHT * c[i, j] ** 2 for i in range(4) for j in range(4))
    assert barlow_twins(first, second).item() == pytest.approx(loop.item())
