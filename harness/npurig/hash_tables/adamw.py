"""One AdamW step in float32, rounded in the order of Ascend's hash-table kernel."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from npurig.device.dtypes import Array

_ONE = np.float32(1)


class Step(NamedTuple):
    """The scalars of a step, in the kernel's order. The powers are those that the previous step left."""

    beta1_power: np.float32
    beta2_power: np.float32
    lr: np.float32
    weight_decay: np.float32
    beta1: np.float32
    beta2: np.float32
    epsilon: np.float32

    @property
    def next_powers(self) -> tuple[np.float32, np.float32]:
        return self.beta1_power * self.beta1, self.beta2_power * self.beta2

    def moments(self, m: Array, v: Array, grad: Array) -> tuple[Array, Array]:
        return m * self.beta1 - (self.beta1 - _ONE) * grad, v * self.beta2 - (self.beta2 - _ONE) * grad * grad

    def rows(self, rows: Array, m: Array, v: Array) -> Array:
        """The rows after the step, given the moments after it."""
        power1, power2 = self.next_powers
        denominator = np.sqrt(-v / (power2 - _ONE)) + self.epsilon
        stepped: Array = rows * (_ONE - self.lr * self.weight_decay) + self.lr * m / (power1 - _ONE) / denominator
        return stepped
