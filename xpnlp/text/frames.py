"""Text in data frames: columns of pandas and Arrow, and Parquet files."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any

from xpnlp.errors import InputError, import_extra
from xpnlp.text.rows import Row, by_column, flattened
from xpnlp.text.sources import STANDARD_INPUT
from xpnlp.text.tables import SAMPLE_ROWS, Table

_ROWS_AT_ONCE = 4096
_PARQUET_START = b"PAR1\x15"  # Its mark, and the first byte of the header of a page or a file.


def items_of(sentences: Any) -> Iterable[Any]:
    """Return a column's cells as strings or lists, empty where missing. Any other is unchanged."""
    has_columns = hasattr(sentences, "columns") or hasattr(sentences, "column_names")
    if has_columns and len(getattr(sentences, "shape", ())) == 2:
        raise InputError(
            f'the text is a whole {type(sentences).__name__}; give one column, as in table["text"]'
        )
    if hasattr(sentences, "isna"):  # pandas has several values for "missing".
        return _filled(_pandas_cells(sentences))
    if hasattr(sentences, "to_pylist"):
        return _filled(chain.from_iterable(part.to_pylist() for part in _parts(sentences)))
    return sentences


def _parts(column: Any) -> Iterator[Any]:
    return (column[start : start + _ROWS_AT_ONCE] for start in range(0, len(column), _ROWS_AT_ONCE))


def _pandas_cells(column: Any) -> Iterator[Any]:
    for part in _parts(getattr(column, "array", column)):
        for cell, is_missing in zip(part.tolist(), part.isna().tolist(), strict=True):
            yield None if is_missing else cell


def _filled(cells: Iterator[Any]) -> Iterator[Any]:
    """The first cell that is there tells whether a missing one is a text or a list."""
    head = []
    for cell in cells:
        head.append(cell)
        if cell is not None:
            break
    empty = "" if head and isinstance(head[-1], str) else []
    return (empty if cell is None else cell for cell in chain(head, cells))


def holds_parquet(path: str) -> bool:
    """Whether a file starts as Parquet does, and not as a text that begins with its mark."""
    # Reading a pipe would use it up. pathlib would take longer than reading a small file does.
    if path == STANDARD_INPUT or not os.path.isfile(path):  # noqa: PTH113
        return False
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        return file.read(5) == _PARQUET_START


def parquet_table(path: str) -> Table:
    """Return a Parquet file's header and first cells. `parquet_rows` reads its rows."""
    records = list(islice(_records(path, None, SAMPLE_ROWS), SAMPLE_ROWS))
    header = list(dict.fromkeys(chain.from_iterable(records)))
    columns = by_column(_rows(records, header), len(header))
    return Table(path, None, header, columns, iter(()))


def parquet_rows(table: Table, places: Sequence[int]) -> Iterator[Row]:
    """Yield every row. Only the columns at `places` are read."""
    names = [table.header[place] for place in places]
    # So that a row without text is counted as such, and is not taken for an empty one.
    unread = {name: "(not read)" for name in table.header if name not in names}
    records = _records(table.name, names, _ROWS_AT_ONCE)
    return _rows((unread | record for record in records), table.header)


def _rows(records: Iterable[dict[str, str]], header: list[str]) -> Iterator[Row]:
    for number, record in enumerate(records, 1):
        yield Row(number, [record.get(name, "") for name in header])


def _records(path: str, names: list[str] | None, at_once: int) -> Iterator[dict[str, str]]:
    with _open_parquet(path) as file:
        fields = [
            field
            for field in file.schema_arrow.names
            if names is None or any(f"{name}.".startswith(f"{field}.") for name in names)
        ]
        for batch in file.iter_batches(at_once, columns=fields):
            yield from map(flattened, batch.to_pylist())


@contextmanager
def _open_parquet(path: str) -> Iterator[Any]:
    arrow = import_extra("pyarrow", "parquet")
    try:
        with import_extra("pyarrow.parquet", "parquet").ParquetFile(path) as file:
            yield file
    except (arrow.ArrowException, OSError) as error:
        problem = " ".join(str(error).split())
        raise InputError(f"{path} is a damaged Parquet file ({problem}); copy it again") from None
