"""Two optimisers for one flat weight vector.

They are written out because torch.optim takes longer to import than a workspace takes to fit.
"""

import torch
from torch import Tensor

_WARM_UP_STEPS = 10
_FINAL_RATE_SHARE = 0.1
_AVERAGED_SHARE = 0.2  # Of the steps so far.


class RMSprop:
    """A constant rate, and nothing else: what the published configuration uses."""

    def __init__(self, weights: Tensor, rate: float) -> None:
        self.weights = self.result = weights
        self.rate, self.square = rate, torch.zeros_like(weights)

    def step(self, gradient: Tensor) -> None:
        self.square.lerp_(gradient.square(), 0.1)
        self.weights.addcdiv_(gradient, self.square.sqrt().add_(1e-8), value=-self.rate)


class Adam:
    """Adam with a falling rate and an L2 penalty. Its result is a running mean of the weights."""

    def __init__(self, weights: Tensor, rate: float, steps: int, penalty: Tensor) -> None:
        self.weights, self.result = weights, weights.clone()
        self.rate, self.steps, self.penalty, self.taken = rate, steps, penalty, 0
        self.mean, self.square = torch.zeros_like(weights), torch.zeros_like(weights)

    def step(self, gradient: Tensor) -> None:
        self.taken += 1
        gradient.addcmul_(self.weights, self.penalty)
        self.mean.lerp_(gradient, 0.1)
        self.square.lerp_(gradient.square_(), 0.01)
        rate = self.rate * (1 - 0.99**self.taken) ** 0.5 / (1 - 0.9**self.taken)
        rate *= min(self.taken / _WARM_UP_STEPS, 1)
        rate *= 1 - (1 - _FINAL_RATE_SHARE) * self.taken / self.steps
        self.weights.addcdiv_(self.mean, self.square.sqrt().add_(1e-8), value=-rate)
        self.result.lerp_(self.weights, 1 / (1 + _AVERAGED_SHARE * self.taken))
