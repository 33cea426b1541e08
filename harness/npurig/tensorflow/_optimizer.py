"""The Keras optimizer for models with tables."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Literal

import keras

from npurig.device.errors import NotModelledError
from npurig.embedding import AdamW
from npurig.tensorflow._lookup import apply_gradients, table_behind
from npurig.tensorflow._versions import stamped, unstamped

_DENSE_ONLY = (
    "amsgrad",
    "clipnorm",
    "clipvalue",
    "global_clipnorm",
    "use_ema",
    "loss_scale_factor",
    "gradient_accumulation_steps",
)


@keras.saving.register_keras_serializable("npurig")
class TableAdamW(keras.optimizers.AdamW):  # type: ignore[misc]
    """`npurig.embedding.AdamW` for tables, and Keras's AdamW with the same settings for all other weights."""

    def __init__(
        self,
        learning_rate: Any = AdamW.learning_rate,
        weight_decay: float = AdamW.weight_decay,
        beta_1: float = AdamW.beta_1,
        beta_2: float = AdamW.beta_2,
        epsilon: float = AdamW.epsilon,
        start: Literal["textbook", "recsdk"] = AdamW.start,
        **options: Any,
    ) -> None:
        for name in _DENSE_ONLY:
            if options.get(name):
                raise NotModelledError(f"TableAdamW cannot apply {name} to a table")
        AdamW(0, weight_decay, beta_1, beta_2, epsilon, start)  # refuse bad settings before the first step
        super().__init__(learning_rate, weight_decay, beta_1, beta_2, epsilon, **options)
        self._start = start

    def apply(self, grads: Iterable[Any], trainable_variables: Iterable[Any] | None = None) -> None:
        variables = list(self._trainable_variables if trainable_variables is None else trainable_variables)
        if not self.built:
            self.build(variables)
        pairs = list(zip(grads, variables, strict=True))
        tables = [(grad, variable) for grad, variable in pairs if table_behind(variable) and grad is not None]
        dense = [(grad, variable) for grad, variable in pairs if not table_behind(variable)]
        self._check_variables_are_known([variable for _, variable in tables])
        for decays in (True, False):
            decay = self.weight_decay if decays else 0
            apply_gradients(
                AdamW(0, decay, self.beta_1, self.beta_2, self.epsilon, self._start),
                [(grad, variable) for grad, variable in tables if self._use_weight_decay(variable) == decays],
                learning_rate=self.learning_rate,
            )
        if tables and all(grad is None for grad, _ in dense):
            self.iterations.assign_add(1)
        else:
            super().apply([grad for grad, _ in dense or pairs], [variable for _, variable in dense or pairs])

    def get_config(self) -> dict[str, Any]:
        return stamped(super().get_config() | {"start": self._start})

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Any:
        return super().from_config(unstamped(config, cls), custom_objects)
