"""Embedding tables and Ascend operators in TensorFlow and Keras 3. Import it before loading a model that uses it."""

from npurig.tensorflow import _requirements  # noqa: F401  (first, to explain a failure of the imports below)
from npurig.tensorflow._callbacks import in_order
from npurig.tensorflow._keras_wrappers import install as _install_keras_wrappers
from npurig.tensorflow._layers import HashEmbedding
from npurig.tensorflow._lookup import apply_gradients, embedding_lookup, table_variable
from npurig.tensorflow._ops import gelu
from npurig.tensorflow._optimizer import TableAdamW
from npurig.tensorflow._selection import selected_device, use_device
from npurig.tensorflow._symbols import SymbolLayer, get_symbol, register_symbol, symbol_name

_install_keras_wrappers()

__all__ = [
    "HashEmbedding",
    "SymbolLayer",
    "TableAdamW",
    "apply_gradients",
    "embedding_lookup",
    "gelu",
    "get_symbol",
    "in_order",
    "register_symbol",
    "selected_device",
    "symbol_name",
    "table_variable",
    "use_device",
]
