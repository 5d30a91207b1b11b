"""Training by truncated backpropagation, stopped on students held back for validation."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import ceil
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from beadtrace.models.dkt.inputs import Encoder
from beadtrace.models.dkt.network import Network
from beadtrace.models.dkt.optimizers import Adam, RMSprop
from beadtrace.models.histories import Bools, Ints
from beadtrace.models.traces import ranges

# Validation comes at steps that grow by a ratio, since the best step may be the 50th or 5,000th.
FIRST_CHECK, CHECK_RATIO = 40, 1.3
PATIENCE = 2.5  # Stop at this multiple of the best step,
PLATEAU_STEPS, OVERFITTED = 500, 1.01  # but sooner than these steps only once the loss has risen.
# Falling by this share since about half the training was done is worth about 0.005 of AUC.
STILL_FALLING = 0.0075
SECOND_BUDGET = 3  # Times the first.

# Precisions of Gaussian priors, so that the penalty fades as the data grow.
PRECISIONS = {
    "answered": 10.0,
    "asked": 10.0,
    "readout": 30.0,
    "stage_bias": 40.0,
    "input_gates": 1.0,
    "hidden_gates": 1.0,
}
INTERCEPT_PRECISION = 1.0


@dataclass(frozen=True)
class Plan:
    attempts: int  # How many to train on, counting each epoch.
    lanes: int
    window: int
    learning_rate: float
    optimizer: str
    stops_early: bool


class Trained(NamedTuple):
    weights: Tensor  # Those of the best check.
    validation_losses: list[float]
    epochs: float


class Window(NamedTuple):
    rows: Ints  # (steps, lanes); a finished sequence repeats its last row.
    real: Bools  # False on those repeats.
    opening: Bools  # Per lane.


def still_falling(losses: list[float]) -> bool:
    if not losses or losses[-1] > min(losses):
        return False
    return len(losses) <= 3 or losses[-1] < (1 - STILL_FALLING) * min(losses[:-3])


def train(
    network: Network,
    encoder: Encoder,
    validating: Bools,
    plan: Plan,
    rng: np.random.Generator,
    device: torch.device,
) -> Trained:
    """validating: marks the sequences that judge the training and take no part in it."""
    first = _round(network, encoder, validating, plan, rng, device)
    if not (plan.stops_early and still_falling(first.validation_losses)):
        return first
    longer = replace(plan, attempts=SECOND_BUDGET * plan.attempts)
    second = _round(network, encoder, validating, longer, rng, device, first.weights)
    better = min(first, second, key=lambda trained: min(trained.validation_losses))
    return Trained(better.weights, second.validation_losses, first.epochs + second.epochs)


def _round(
    network: Network,
    encoder: Encoder,
    validating: Bools,
    plan: Plan,
    rng: np.random.Generator,
    device: torch.device,
    start: Tensor | None = None,
) -> Trained:
    lengths = encoder.lengths
    training = encoder.take(_sample(np.flatnonzero(~validating), lengths, plan.attempts, rng))
    judges = np.flatnonzero(validating)
    validation = encoder.take(judges[np.argsort(-lengths[judges], kind="stable")])

    weights = network.first_weights(training, rng) if start is None else start.clone()
    weights = weights.to(device).requires_grad_()
    steps, windows = _windows(training.starts, plan, rng)
    optimizer = (
        Adam(
            weights.detach(),
            plan.learning_rate,
            steps,
            _precisions(network).to(device) / len(training.correct),
        )
        if plan.optimizer == "adam"
        else RMSprop(weights.detach(), plan.learning_rate)
    )
    checks = _checks(steps, plan.attempts / training.starts[-1]) if len(judges) else set()
    memory = network.blank_memory(plan.lanes, device)
    best, best_step, losses = optimizer.result, 0, []
    for step, (rows, real, opening) in enumerate(windows, 1):
        logits, memory = network.logits(weights, training, rows, opening, memory)
        # The gradient of the mean log loss with respect to each logit.
        errors = logits.detach().sigmoid().cpu().numpy() - training.correct[rows.ravel()]
        errors *= real.ravel() * np.float32(steps / plan.attempts)
        optimizer.step(torch.autograd.grad(logits, weights, torch.from_numpy(errors).to(device))[0])
        if step in checks:
            signed = np.where(validation.correct, -1, 1) * network.run(optimizer.result, validation)
            losses.append(float(np.logaddexp(0, signed).mean()))
            if losses[-1] == min(losses):
                best, best_step = optimizer.result.clone(), step
            elif (
                plan.stops_early
                and step > PATIENCE * best_step
                and (step > PLATEAU_STEPS or losses[-1] > OVERFITTED * min(losses))
            ):
                break
    return Trained(best, losses, plan.attempts * step / steps / int(lengths[~validating].sum()))


def _checks(steps: int, epochs: float) -> set[int]:
    """Nothing overfits in its first epoch, but `still_falling` needs the last four checks."""
    span = min(steps / FIRST_CHECK, max(epochs, 1.01 * CHECK_RATIO**3))
    earlier = max(int(np.log(span) / np.log(CHECK_RATIO)), 0)
    return {round(steps / CHECK_RATIO**back) for back in range(earlier + 1)}


def _precisions(network: Network) -> Tensor:
    precisions = torch.zeros(network.size, dtype=torch.float32)
    parts = network.parts(precisions)
    for name, precision in PRECISIONS.items():
        parts[name].fill_(precision)
    parts["readout"][:, -1] = INTERCEPT_PRECISION
    return precisions


def _sample(sequences: Ints, lengths: Ints, attempts: int, rng: np.random.Generator) -> Ints:
    """Random sequences that hold at least this many attempts, or all of them."""
    shuffled = rng.permutation(sequences)
    return np.sort(shuffled[: np.searchsorted(np.cumsum(lengths[shuffled]), attempts) + 1])


def _windows(starts: Ints, plan: Plan, rng: np.random.Generator) -> tuple[int, Iterator[Window]]:
    """Cut shuffled sequences into windows and deal them to lanes, which stay full to the end.

    Every step has one shape, and mixes long sequences with short and openings with endings.
    """
    lengths = np.diff(starts)
    epochs = ceil(plan.attempts / starts[-1])
    order = np.concatenate([rng.permutation(len(lengths)) for _ in range(epochs)])
    pieces = -(-lengths[order] // plan.window)
    sequence, piece = np.repeat(order, pieces), ranges(np.zeros_like(pieces), pieces)
    steps = ceil(len(piece) * plan.attempts / (epochs * starts[-1]) / plan.lanes)
    dealt = np.arange(steps * plan.lanes).reshape(plan.lanes, steps).T % len(piece)
    within = np.arange(plan.window)[:, None]

    def window(numbers: Ints) -> Window:
        rows = starts[sequence[numbers]] + piece[numbers] * plan.window + within
        ends = starts[sequence[numbers] + 1]
        return Window(np.minimum(rows, ends - 1), rows < ends, piece[numbers] == 0)

    return steps, map(window, dealt)
