"""Embedding tables keyed by int64, on one device or sharded over several."""

from npurig.embedding.device_table import DeviceTable, TableContents, handles_of
from npurig.embedding.hash_table import HashTable, load_checkpoint, save_checkpoint
from npurig.embedding.local import embedding_lookup, model_parallel_lookup, table_of
from npurig.embedding.named import EmbeddingResource, get_embedding_table, get_existing_tables
from npurig.embedding.optimizer import AdamW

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
