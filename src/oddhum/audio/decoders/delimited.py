"""CSV, TSV and other delimited text, parsed block by block."""

import math
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from io import BufferedReader
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from oddhum.audio.decoders.columns import Column, analyze_columns
from oddhum.audio.decoders.dialect import (
    CellType,
    Dialect,
    detect_dialect,
    is_data_row,
    iterate_lines,
    parse_number,
    parse_time_of_day,
    split_line,
)
from oddhum.audio.decoders.protocol import SampleBlocks, SampleStream
from oddhum.support.errors import InputError
from oddhum.support.types import FloatArray

_BLOCK_BYTE_COUNT = 1 << 20
_MAX_FOOTER_LINE_COUNT = 16


@dataclass(frozen=True, eq=False)
class _ParsedBlock:
    """Values of shape (columns, rows), and each column's first invalid cell as (row, message)."""

    values: FloatArray
    errors: dict[int, tuple[int, str]] = field(default_factory=dict)


@contextmanager
def open_delimited(file: BufferedReader) -> Iterator[SampleStream]:
    file_size = os.fstat(file.fileno()).st_size
    text_blocks = _read_whole_lines(file, file_size)
    first_block = next(text_blocks).removeprefix(b"\xef\xbb\xbf")
    dialect = detect_dialect(first_block)
    first_block = first_block[dialect.header_byte_count :]
    if not file.peek(1):
        first_block = _remove_footer(first_block, dialect)
    first_line_number = dialect.header_line_count + 1

    numeric_indices = dialect.find_columns(CellType.NUMBER)
    first_parsed = _parse_block(first_block, dialect, numeric_indices, first_line_number)
    row_count = first_parsed.values.shape[1]
    columns = [
        Column(dialect.names[index], values)
        for index, values in zip(numeric_indices, first_parsed.values, strict=True)
    ]
    layout = analyze_columns(columns + _parse_timestamp_columns(first_block, dialect))

    def parse_later_blocks(column_indices: list[int]) -> Iterator[_ParsedBlock]:
        line_number, previous = first_line_number, first_block
        for block in text_blocks:
            line_number += previous.count(b"\n") or previous.count(b"\r")
            content = block if file.peek(1) else _remove_footer(block, dialect)
            yield _parse_block(content, dialect, column_indices, line_number)
            previous = block

    def read_blocks(channel_indices: Sequence[int]) -> SampleBlocks:
        positions = [layout.signal_indices[index] for index in channel_indices]
        column_indices = [numeric_indices[position] for position in positions]
        first = _ParsedBlock(first_parsed.values[positions], first_parsed.errors)
        for block in chain([first], parse_later_blocks(column_indices)):
            if errors := [block.errors[index] for index in column_indices if index in block.errors]:
                row_index, message = min(errors)
                yield block.values[:, :row_index]
                raise InputError(message)
            yield block.values

    is_complete = file_size <= _BLOCK_BYTE_COUNT
    yield SampleStream(
        sample_rate=layout.sample_rate,
        frame_count=row_count if is_complete else row_count * file_size // len(first_block),
        channel_names=layout.channel_names,
        read_blocks=read_blocks,
        has_full_scale=False,
    )


def _read_whole_lines(file: BufferedReader, file_size: int) -> Iterator[bytes]:
    """Blocks that end at a line break or at the end of the file."""
    remainder = b""
    while content := file.read(min(_BLOCK_BYTE_COUNT, file_size)):
        block, remainder = remainder + content, b""
        if file.peek(1):
            if not (end := block.rfind(b"\n") + 1 or block.rfind(b"\r") + 1):
                raise InputError("a line is longer than 1 MB; save the table with one sample a row")
            block, remainder = block[:end], block[end:]
        yield block


def _remove_footer(block: bytes, dialect: Dialect) -> bytes:
    """Remove a few closing lines that are not data: totals, a note, or an incomplete row."""
    end = len(block)
    for _ in range(_MAX_FOOTER_LINE_COUNT):
        start = block.rfind(b"\n", 0, max(end - 1, 0)) + 1
        cells = split_line(
            block[start:end].decode(errors="replace").strip("\r\n"), dialect.delimiter
        )
        if start == 0 or is_data_row(cells, dialect.cell_types):
            return block[:end]
        end = start
    return block


def _parse_block(
    block: bytes, dialect: Dialect, column_indices: list[int], first_line_number: int
) -> _ParsedBlock:
    """Parse with Arrow, or line by line if the block has irregular rows or invalid cells."""
    content = block
    if dialect.delimiter == " ":
        content = b"\n".join([b" ".join(line.split()) for line in block.splitlines()])
    options = _create_arrow_options(
        dialect.delimiter, dialect.decimal_mark, len(dialect.cell_types), tuple(column_indices)
    )
    try:
        table = arrow_csv.read_csv(pa.BufferReader(content), *options)
        [batch] = table.to_batches()
    except ValueError:
        return _parse_lines(block, dialect, column_indices, first_line_number)
    # Unlike `to_numpy`, this does not import pandas.
    return _ParsedBlock(np.asarray(batch.to_tensor(row_major=False)).T)


@lru_cache(maxsize=16)
def _create_arrow_options(
    delimiter: str, decimal_mark: str, column_count: int, column_indices: tuple[int, ...]
) -> tuple[Any, Any, Any]:
    names = [str(index) for index in range(column_count)]
    return (
        arrow_csv.ReadOptions(
            use_threads=False, block_size=4 * _BLOCK_BYTE_COUNT, column_names=names
        ),
        arrow_csv.ParseOptions(delimiter=delimiter),
        arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.float64()),
            include_columns=[names[index] for index in column_indices],
            decimal_point=decimal_mark,
            null_values=[],
        ),
    )


def _parse_lines(
    block: bytes, dialect: Dialect, column_indices: list[int], first_line_number: int
) -> _ParsedBlock:
    """Skip blank lines, comments and repeated headers, and locate the invalid cells."""
    column_count = len(dialect.cell_types)
    numeric_indices = dialect.find_columns(CellType.NUMBER)
    rows: list[list[float]] = []
    errors: dict[int, tuple[int, str]] = {}
    for line_number, (line, _) in enumerate(iterate_lines(block), first_line_number):
        cells = split_line(line, dialect.delimiter)
        is_aligned = len(cells) > numeric_indices[-1] and not any(cells[column_count:])
        values = {}
        for index in (index for index in numeric_indices if index < len(cells) and cells[index]):
            with suppress(ValueError):
                values[index] = parse_number(cells[index], dialect.decimal_mark)
        if not values and _is_annotation(cells, dialect):
            continue
        for index in column_indices:
            if not is_aligned:
                problem = f"has {len(cells)} cells, expected {column_count}"
            elif cells[index] and index not in values:
                problem = f"has {cells[index][:40]!r} in column {index + 1}, expected a number"
            else:
                continue
            message = f"line {line_number:,} {problem}; correct it or export the table again"
            errors.setdefault(index, (len(rows), message))
        rows.append([values.get(index, math.nan) for index in column_indices])
    return _ParsedBlock(np.array(rows).reshape(-1, len(column_indices)).T, errors)


def _is_annotation(cells: Sequence[str], dialect: Dialect) -> bool:
    """Whether a line without numbers is blank, a comment or a header, and not a missing sample."""
    if not any(cells) or re.match(r"#(?![A-Z/0]+[!?]?$)|%|//", cells[0]):
        return True
    if len(cells) != len(dialect.cell_types):
        return True
    pairs = zip(cells, dialect.names, strict=True)
    return any(cell and name.startswith(cell) for cell, name in pairs)


def _parse_timestamp_columns(block: bytes, dialect: Dialect) -> list[Column]:
    if not (indices := dialect.find_columns(CellType.TIMESTAMP)):
        return []
    rows = [split_line(line, dialect.delimiter) for line, _ in iterate_lines(block)]
    return [
        Column(
            dialect.names[index],
            np.array([parse_time_of_day(row[index]) for row in rows if len(row) > index]),
            is_timestamp=True,
        )
        for index in indices
    ]
