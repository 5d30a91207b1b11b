"""Files in any format, and frames, as the attempts table.

detection -> layout -> events -> settling is the way of every log. `pipeline` takes it in memory;
`batches` takes it a few workspaces at a time, for `pieces` and `streaming`.
"""

from beadtrace.logs.kc_mapping import apply_kc_mapping, read_kc_mapping, write_kc_model
from beadtrace.logs.pieces import Partitioned, Piece, partition
from beadtrace.logs.pipeline import read, read_with_summary
from beadtrace.logs.streaming import convert, inspect
from beadtrace.logs.summary import Summary
from beadtrace.logs.tabular.table import Table, read_table
from beadtrace.logs.writers import (
    native_csv,
    student_step_text,
    write_native,
    write_student_step,
    write_xapi,
    xapi_statements,
)

__all__ = [
    "Partitioned",
    "Piece",
    "Summary",
    "Table",
    "apply_kc_mapping",
    "convert",
    "inspect",
    "native_csv",
    "partition",
    "read",
    "read_kc_mapping",
    "read_table",
    "read_with_summary",
    "student_step_text",
    "write_kc_model",
    "write_native",
    "write_student_step",
    "write_xapi",
    "xapi_statements",
]
