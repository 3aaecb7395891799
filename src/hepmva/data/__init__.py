"""Reading and writing tables of events. A format's library is imported when it is first needed."""

from hepmva.data.atomic import atomic_path
from hepmva.data.memory import as_columns
from hepmva.data.naming import (
    find_event_key,
    looks_like_identifier,
    looks_like_truth,
    looks_like_weight,
)
from hepmva.data.normalisation import sum_of_weights
from hepmva.data.opening import list_tables, open_sources
from hepmva.data.source import ROWS_PER_CHUNK, Chunk, Column, Source
from hepmva.data.writers import table_writer, write_table

__all__ = [
    "ROWS_PER_CHUNK",
    "Chunk",
    "Column",
    "Source",
    "as_columns",
    "atomic_path",
    "find_event_key",
    "list_tables",
    "looks_like_identifier",
    "looks_like_truth",
    "looks_like_weight",
    "open_sources",
    "sum_of_weights",
    "table_writer",
    "write_table",
]
