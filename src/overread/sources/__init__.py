"""Users' data: which column plays which role, which ids match, and which file a cell means.

Every importer, the compiler and `score` decide these things here, so that they agree.
"""

from overread.sources.files import FileIndex, find_file
from overread.sources.ids import IdMatches, Spellings, fold_cell, id_key, match_ids
from overread.sources.roles import Columns, columns_for, find_patient, suggests, usual_headers

__all__ = [
    "Columns",
    "FileIndex",
    "IdMatches",
    "Spellings",
    "columns_for",
    "find_file",
    "find_patient",
    "fold_cell",
    "id_key",
    "match_ids",
    "suggests",
    "usual_headers",
]
