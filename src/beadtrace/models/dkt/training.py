"""Training by truncated backpropagation, stopped on students held back for validation."""

from collections.abc import Callable
from importlib.util import find_spec
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from beadtrace.errors import InputError
from beadtrace.models.base import log_likelihood
from beadtrace.models.dkt.inputs import EncodedAttempts, Encoder
from beadtrace.models.dkt.lstm import Scratch, predict_logits, run_steps
from beadtrace.models.dkt.network import Network
from beadtrace.models.dkt.optimizer import Optimizer, compiled_update
from beadtrace.models.dkt.windows import Windows, training_windows
from beadtrace.models.histories import Bools, Floats, Ints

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

WHITENING_ATTEMPTS = 10_000
# Attempts times the square of the hidden size: about 70 ms in a kernel, which Ctrl-C must wait for.
_WORK_A_CALL = 2 * 10**8


class Plan(NamedTuple):
    """How long, and in what batches, the network is trained."""

    attempts: int  # How many to train on, counting each epoch.
    lanes: int
    window: int
    learning_rate: float
    optimizer: str
    stops_early: bool
    device: str | None  # PyTorch's name for it; None for our own kernels.


class Trained(NamedTuple):
    """The weights that training ended with, and how it went."""

    weights: Floats  # Those of the best check.
    validation_losses: list[float]
    epochs: float


def still_falling(losses: list[float]) -> bool:
    """Return whether the validation loss was still falling markedly at the last check.

    The last loss must be the lowest, and more than 0.75% below the best up to three checks earlier,
    if there was such a check. With no losses it is False.
    """
    if not losses or losses[-1] > min(losses):
        return False
    return len(losses) <= 3 or losses[-1] < (1 - STILL_FALLING) * min(losses[:-3])


def train(
    network: Network, encoder: Encoder, validating: Bools, plan: Plan, rng: np.random.Generator
) -> Trained:
    """Train DKT from random weights, and return `Trained`: the best weights, losses and epochs.

    If the loss is still falling at the end, and the plan allows early stopping, a longer round
    follows. validating: marks the sequences that judge the training and take no part in it.
    """
    few = _sample(np.flatnonzero(~validating), encoder.lengths, WHITENING_ATTEMPTS, rng)
    sample = encoder.take(few, np.eye(network.summary_width, dtype=np.float32))
    p_correct = (sample.correct.sum() + 1) / (float(sample.answered.sum()) + 2)
    start = network.first_weights(sample.summaries, p_correct, rng)
    first = _round(network, encoder, validating, plan, rng, start)
    if not (plan.stops_early and still_falling(first.validation_losses)):
        return first
    longer = plan._replace(attempts=SECOND_BUDGET * plan.attempts)
    second = _round(network, encoder, validating, longer, rng, first.weights)
    better = min(first, second, key=lambda trained: min(trained.validation_losses))
    return Trained(better.weights, second.validation_losses, first.epochs + second.epochs)


def _round(
    network: Network,
    encoder: Encoder,
    validating: Bools,
    plan: Plan,
    rng: np.random.Generator,
    start: Floats,
) -> Trained:
    """Train DKT from the weights `start`, on as many attempts as the plan allows.

    It may stop early. Returns `Trained`, with the weights that had the lowest validation loss or,
    without validation, the last. Either is the optimiser's running mean of the weights.
    """
    lengths, whitening = encoder.lengths, network.whitening(start)
    chosen = _sample(np.flatnonzero(~validating), lengths, plan.attempts, rng)
    training = encoder.take(chosen, whitening)
    validation = encoder.take(np.flatnonzero(validating), whitening)
    windows = training_windows(training.starts, plan.attempts, plan.lanes, plan.window, rng)
    steps, rows = len(windows.firsts), len(training.correct)
    optimizer = (
        Optimizer.adam(network.pad(start), plan.learning_rate, steps, _precisions(network) / rows)
        if plan.optimizer == "adam"
        else Optimizer.rmsprop(network.pad(start), plan.learning_rate, steps)
    )
    take_steps = _stepper(network, training, windows, optimizer, plan)

    checks = _checks(steps, plan.attempts / rows) if validating.any() else set()
    best, best_step, losses, answered = optimizer.result, 0, [], validation.answered > 0
    stride = max(_WORK_A_CALL // (plan.lanes * plan.window * network.hidden**2), 1)
    for first, step in pairwise(sorted({*range(0, steps, stride), *checks, steps})):
        take_steps(first, step)
        if step not in checks:
            continue
        logits = predict_logits(network.layers(optimizer.result), validation)
        loss = -log_likelihood(logits[answered].astype(float), validation.correct[answered])
        losses.append(loss / max(int(answered.sum()), 1))
        if losses[-1] == min(losses):
            best, best_step = optimizer.result.copy(), step
        elif (
            plan.stops_early
            and step > PATIENCE * best_step
            and (step > PLATEAU_STEPS or losses[-1] > OVERFITTED * min(losses))
        ):
            break
    epochs = plan.attempts * step / steps / int(lengths[~validating].sum())
    return Trained(network.unpad(best, start), losses, epochs)


def _stepper(
    network: Network, training: EncodedAttempts, windows: Windows, optimizer: Optimizer, plan: Plan
) -> Callable[[int, int], None]:
    """Return a function that trains DKT on the batches from `first` up to `end`, on CPU or GPU."""
    scale = len(windows.firsts) / plan.attempts
    if plan.device is None:
        layers, gradient = network.layers(optimizer.weights), network.layers(optimizer.gradient)
        scratch = Scratch.of(layers, windows, training)
        return lambda first, end: run_steps(
            layers, training, windows, first, end, scratch, gradient, scale, optimizer
        )
    if not find_spec("torch"):
        raise InputError(
            f"Training on the device {plan.device!r} needs PyTorch. In the beadtrace folder, run: "
            "pip install '.[gpu]'"
        )
    from beadtrace.models.dkt.gpu import DeviceGradient

    on_device = DeviceGradient(network, training, windows, plan.device)

    def take_steps(first: int, end: int) -> None:
        for step in range(first, end):
            np.copyto(optimizer.gradient, on_device(optimizer.weights, step, scale))
            compiled_update(optimizer, step)

    return take_steps


def _checks(steps: int, epochs: float) -> set[int]:
    """Return the training steps at which to measure the validation loss.

    They go back from the last step by a constant ratio, to the end of the first epoch or for four
    checks, whichever is further, but not before about step `FIRST_CHECK`.
    """
    span = min(steps / FIRST_CHECK, max(epochs, 1.01 * CHECK_RATIO**3))
    earlier = max(int(np.log(span) / np.log(CHECK_RATIO)), 0)
    return {round(steps / CHECK_RATIO**back) for back in range(earlier + 1)}


def _precisions(network: Network) -> Floats:
    """Return the strength of the L2 penalty on each of DKT's weights, in the kernels' layout."""
    precisions = np.zeros(network.size, np.float32)
    parts = network.parts(precisions)
    for name, precision in PRECISIONS.items():
        parts[name][:] = precision
    parts["readout"][:, -1] = INTERCEPT_PRECISION
    return network.pad(precisions)


def _sample(sequences: Ints, lengths: Ints, attempts: int, rng: np.random.Generator) -> Ints:
    """Return random sequences that hold at least this many attempts, or else all of them."""
    shuffled = rng.permutation(sequences)
    return np.sort(shuffled[: np.searchsorted(np.cumsum(lengths[shuffled]), attempts) + 1])
