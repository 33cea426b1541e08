"""Embedding tables and Ascend operators in TensorFlow and Keras 3. Import it before loading a model that uses it."""

from npurig.tensorflow import requirements  # noqa: F401  (first, to explain a failure of the imports below)
from npurig.tensorflow.callbacks import in_order
from npurig.tensorflow.keras_wrappers import install as _install_keras_wrappers
from npurig.tensorflow.layers import HashEmbedding
from npurig.tensorflow.lookup import apply_gradients, embedding_lookup, table_variable
from npurig.tensorflow.ops import gelu
from npurig.tensorflow.optimizer import TableAdamW
from npurig.tensorflow.selection import selected_device, use_device
from npurig.tensorflow.symbols import SymbolLayer, get_symbol, register_symbol, symbol_name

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
