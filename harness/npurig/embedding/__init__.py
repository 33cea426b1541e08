"""Embedding tables keyed by int64, on one device or sharded over several."""

from npurig.embedding._device_table import DeviceTable, TableContents, handles_of
from npurig.embedding._local import embedding_lookup, model_parallel_lookup, table_of
from npurig.embedding._named import EmbeddingResource, get_embedding_table, get_existing_tables
from npurig.embedding._optimizer import AdamW
from npurig.embedding._table import HashTable, load_checkpoint, save_checkpoint

__all__ = [
    "AdamW",
    "DeviceTable",
    "EmbeddingResource",
    "HashTable",
    "TableContents",
    "embedding_lookup",
    "get_embedding_table",
    "get_existing_tables",
    "handles_of",
    "load_checkpoint",
    "model_parallel_lookup",
    "save_checkpoint",
    "table_of",
]
