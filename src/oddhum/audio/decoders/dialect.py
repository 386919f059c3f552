"""The delimiter, decimal mark, header and column types of a text table."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from itertools import islice

from oddhum.support.errors import InputError

# In order of precedence. Commas may also be decimal marks, and spaces may pad any cell.
_DELIMITERS = ("\t", ";", "|", ",", " ")
_NUMBER = re.compile(r"[-+−]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
# Not valid, but no text either: a column of these is reported, not skipped.
_MALFORMED_NUMBER = re.compile(
    r"\(?[-+−]?\d+([,' \xa0\u202f.]\d{3})*([.,]\d+)?(-|\)|\s?%|\s?g)?|#?N/?A|null|#\w+(/0)?!",
    re.IGNORECASE,
)
_TIME_OF_DAY = re.compile(r"(?:(\d\d?):)?(\d\d?):(\d\d(?:[.,]\d+)?)(?::(\d{3})\b)?")
_DECIMAL_COMMA_NUMBER = re.compile(r"\s*-?\d+(,\d+)?([eE][-+]?\d+)?\s*")
_UNIT = re.compile(
    r"[(\[].*[)\]]|[mnuµμ]?(s|sec|g|V|Pa|m/s.*)|seconds|in/s.*|°.*|rpm|-?",
    re.IGNORECASE,
)
_LINE = re.compile(rb"(?!\Z)([^\r\n]*)(?:\r*\n|\r|\Z)")
_QUOTED_CELL = re.compile(r'"[^"]*"')
_SAMPLED_ROW_COUNT, _MAX_SAMPLED_LINE_COUNT = 5, 1000


class CellType(Enum):
    NUMBER = auto()
    TIMESTAMP = auto()
    TEXT = auto()


@dataclass(frozen=True)
class Dialect:
    """The structure of a text table.

    Attributes:
        delimiter: A space stands for any run of spaces.
        header_line_count: The lines before the first row of data: titles, names and units.
        names: One per column; empty without a header.
    """

    delimiter: str
    decimal_mark: str
    header_line_count: int
    header_byte_count: int
    names: tuple[str, ...]
    cell_types: tuple[CellType, ...]

    @property
    def is_mostly_numeric(self) -> bool:
        return 2 * self.cell_types.count(CellType.TEXT) < len(self.cell_types)

    def find_columns(self, cell_type: CellType) -> list[int]:
        return [index for index, actual in enumerate(self.cell_types) if actual is cell_type]


def detect_dialect(content: bytes) -> Dialect:
    """Infer the dialect from the start of a table, which must be less than half header.

    Raises:
        InputError: `content` holds no rows of numbers.
    """
    middle_lines = islice(iterate_lines(content, len(content) // 2), 1, _MAX_SAMPLED_LINE_COUNT)
    filled_lines = (line for line, _ in middle_lines if line.strip(' \t,;|"'))
    sampled_lines = list(islice(filled_lines, _SAMPLED_ROW_COUNT))
    delimiter = _detect_delimiter(sampled_lines, content)
    rows = [split_line(line, delimiter) for line in sampled_lines]
    column_count = sorted(map(len, rows))[len(rows) // 2] if rows else 0
    rows = [row for row in rows if len(row) == column_count]
    cell_types = tuple(map(_classify_column, zip(*rows, strict=True)))

    header: list[list[str]] = []
    header_byte_count = 0
    for line, end in iterate_lines(content) if CellType.NUMBER in cell_types else ():
        cells = split_line(line, delimiter)
        if _is_index_header(cells, sampled_lines[0]) and not header:
            cells = []
        elif is_data_row(cells, cell_types) or _is_damaged_data_row(cells, cell_types):
            names = _find_names(header, cell_types)
            return Dialect(
                delimiter=delimiter,
                decimal_mark=_detect_decimal_mark(rows, delimiter, content[header_byte_count:]),
                header_line_count=len(header),
                header_byte_count=header_byte_count,
                names=names,
                cell_types=_retain_empty_channels(cell_types, names, rows[0]),
            )
        header.append(cells)
        header_byte_count = end
    raise InputError("not audio or a table of numbers; save it as WAV or as UTF-8 CSV")


def iterate_lines(content: bytes, start: int = 0) -> Iterator[tuple[str, int]]:
    """Each line from the offset `start` on, with the offset of the next."""
    for match in _LINE.finditer(content, start):
        yield match[1].decode(errors="replace"), match.end()


def split_line(line: str, delimiter: str) -> list[str]:
    """The cells of one line, without quotes and padding."""
    if delimiter == " ":
        line = line.strip()
    cells = line.split(None if delimiter == " " else delimiter)
    if '"' in line:
        with suppress(csv.Error):
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def is_data_row(cells: Sequence[str], cell_types: Sequence[CellType]) -> bool:
    """Whether the cells have the types of their columns. Some may be empty."""
    if len(cells) < len(cell_types) and set(cell_types[len(cells) :]) != {CellType.TEXT}:
        return False
    matches = [
        _classify_cell(cell) is cell_type
        for cell, cell_type in zip(cells, cell_types, strict=False)
        if cell and cell_type is not CellType.TEXT
    ]
    return bool(matches) and all(matches)


def _is_damaged_data_row(cells: Sequence[str], cell_types: Sequence[CellType]) -> bool:
    """Whether most cells are decimal fractions, which the names in a header are not."""
    fraction_count = sum(bool(_NUMBER.fullmatch(cell)) and not cell.isdecimal() for cell in cells)
    return len(cells) == len(cell_types) and 2 * fraction_count > cell_types.count(CellType.NUMBER)


def _retain_empty_channels(
    cell_types: tuple[CellType, ...], names: Sequence[str], row: Sequence[str]
) -> tuple[CellType, ...]:
    """A named column without values keeps its index, so that no other channel takes it."""
    return tuple(
        CellType.NUMBER
        if names[index] and not row[index] and CellType.NUMBER in cell_types[index:]
        else cell_type
        for index, cell_type in enumerate(cell_types)
    )


def parse_number(cell: str, decimal_mark: str) -> float:
    """The value of a cell.

    Raises:
        ValueError: The cell is not a number with this decimal mark.
    """
    if decimal_mark == "," and "." in cell:
        raise ValueError(cell)
    return float(cell.replace(decimal_mark, ".").replace("−", "-"))


def parse_time_of_day(cell: str) -> float:
    """Seconds since midnight, or NaN. The date is ignored, so its format does not matter."""
    if not (match := _TIME_OF_DAY.search(cell)):
        return float("nan")
    hour, minute, second, millisecond = (
        float(field.replace(",", ".")) for field in match.groups("0")
    )
    return 3600 * hour + 60 * minute + second + millisecond / 1000


def _detect_delimiter(sampled_lines: Sequence[str], content: bytes) -> str:
    lines = [_QUOTED_CELL.sub("", line).strip(" ") for line in sampled_lines]
    for delimiter in _DELIMITERS:
        is_frequent = 2 * sum([delimiter in line for line in lines]) > len(lines)
        if is_frequent and not (delimiter == "," and _has_only_decimal_commas(lines, content)):
            return delimiter
    return ";"


def _has_only_decimal_commas(lines: Sequence[str], content: bytes) -> bool:
    """Whether `0,05` is one number. Two integers would never be written `-0,5` or `0,05`."""
    cells = (cell for line in lines for cell in line.split())
    return all(map(_DECIMAL_COMMA_NUMBER.fullmatch, cells)) and bool(
        re.search(rb"-0,\d|\d,0\d", content)
    )


def _detect_decimal_mark(rows: Sequence[list[str]], delimiter: str, content: bytes) -> str:
    if delimiter == "," and not any("," in "".join(row) for row in rows):
        return "."
    numbers = " ".join(filter(_NUMBER.fullmatch, [*row for row in rows]))
    # The sampled rows may hold only whole numbers.
    return "," if "." not in numbers and re.search(rb"\d,\d", content) else "."


def _classify_cell(cell: str) -> CellType:
    if _NUMBER.fullmatch(cell) or _MALFORMED_NUMBER.fullmatch(cell):
        return CellType.NUMBER
    return CellType.TIMESTAMP if _TIME_OF_DAY.search(cell) else CellType.TEXT


def _classify_column(cells: Iterable[str]) -> CellType:
    """One number makes a numeric column, so that missing values never shift the channels."""
    column_type = CellType.TEXT
    for cell_type in map(_classify_cell, cells):
        if cell_type is CellType.NUMBER:
            return cell_type
        if cell_type is CellType.TIMESTAMP:
            column_type = cell_type
    return column_type


def _is_index_header(cells: list[str], data_line: str) -> bool:
    """Whether the first row is `0,1,2`, which pandas writes for unnamed columns."""
    labels = cells[1:] if cells[:1] == [""] else cells
    is_numbered = bool(labels) and all(cell == str(index) for index, cell in enumerate(labels))
    return is_numbered and (len(cells) > 1 or "." in data_line)


def _find_names(header: Sequence[list[str]], cell_types: Sequence[CellType]) -> tuple[str, ...]:
    """The names in the last header row that has some, with the units of a row below it."""
    numeric_indices = [index for index, kind in enumerate(cell_types) if kind is CellType.NUMBER]
    names, units = [""] * len(cell_types), [""] * len(cell_types)
    for cells in reversed(header):
        row = [cell.lstrip("#% ") for cell in (cells[1:] if cells[:1] == ["#"] else cells)]
        if len(row) < len(cell_types) and cells[:1] == ["#"]:
            row.insert(0, "index")
        if len(row) <= numeric_indices[-1] or not row[numeric_indices[-1]]:
            continue
        row = (row + names)[: len(cell_types)]
        if not any(units) and all(_UNIT.fullmatch(row[index]) for index in numeric_indices):
            units = [cell.strip("()[]") for cell in row]
        else:
            names = row
            break
    pairs = zip(names, units, strict=True)
    return tuple(f"{name} ({unit})" if name and unit else name or unit for name, unit in pairs)
