"""The Keras optimizer for models with tables."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterable, Sequence
from typing import Any, Literal

import keras

from npurig.device.errors import InputError, NotModelledError
from npurig.embedding import AdamW, HashTable
from npurig.tensorflow.lookup import apply_gradients, table_behind
from npurig.tensorflow.versions import stamped, unstamped

_DENSE_ONLY = (
    "amsgrad",
    "clipnorm",
    "clipvalue",
    "global_clipnorm",
    "use_ema",
    "loss_scale_factor",
    "gradient_accumulation_steps",
)


@dataclasses.dataclass
class _Known:
    """Keras would take variables in an optimizer's own lists for that optimizer's state."""

    variables: Sequence[Any] = ()
    undecayed_variables: Sequence[Any] = ()
    undecayed_names: Sequence[str] = ()

    def decays(self, table: HashTable | None) -> bool:
        variable = next((each for each in self.variables if table_behind(each) is table), None)
        if variable is None:
            raise InputError(f"this TableAdamW was built for other variables, without {table}. Make a new one")
        excluded = table in map(table_behind, self.undecayed_variables)
        return not (excluded or any(re.search(name, variable.name) for name in self.undecayed_names))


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
        AdamW(0, weight_decay, beta_1, beta_2, epsilon, start)  # refuse bad settings before the first step
        super().__init__(learning_rate, weight_decay, beta_1, beta_2, epsilon, **options)
        self._start = start
        self._known = _Known()
        self._refuse_dense_only_options()

    def _refuse_dense_only_options(self) -> None:
        for name in _DENSE_ONLY:
            if getattr(self, name, None):
                raise NotModelledError(f"TableAdamW cannot apply {name} to a table")

    def build(self, variables: Sequence[Any]) -> None:
        if not self.built:
            self._known.variables = list(variables)
        super().build(variables)

    def exclude_from_weight_decay(self, var_list: Any = None, var_names: Any = None) -> None:
        super().exclude_from_weight_decay(var_list, var_names)
        self._known.undecayed_variables, self._known.undecayed_names = list(var_list or ()), list(var_names or ())

    def apply(self, grads: Iterable[Any], trainable_variables: Iterable[Any] | None = None) -> None:
        self._refuse_dense_only_options()  # they can also be set as attributes
        variables = list(self._known.variables if trainable_variables is None else trainable_variables)
        if not self.built:
            self.build(variables)
        pairs = list(zip(grads, variables, strict=True))
        tables = [(grad, variable) for grad, variable in pairs if table_behind(variable) and grad is not None]
        dense = [(grad, variable) for grad, variable in pairs if not table_behind(variable)]
        for decays in (True, False):
            decay = self.weight_decay if decays else 0
            apply_gradients(
                AdamW(0, decay, self.beta_1, self.beta_2, self.epsilon, self._start),
                [(grad, variable) for grad, variable in tables if self._known.decays(table_behind(variable)) == decays],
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
