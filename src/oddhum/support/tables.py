"""CSV input as spreadsheets save it, and escaped CSV and Markdown output."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from oddhum.support.errors import InputError
from oddhum.support.text import escape_control_characters, escape_csv_formula

MAX_BYTES = 20_000_000
# An underscore inside a word is plain text in Markdown.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")


@dataclass(frozen=True)
class Table:
    """A titled table of formatted cells."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""

    def format_markdown(self) -> str:
        lines = [self.header, ["---"] * len(self.header), *self.rows]
        grid = "\n".join(f"| {' | '.join(map(escape_markdown, line))} |" for line in lines)
        return "\n\n".join(filter(None, [f"## {self.title}", grid, self.caption]))


def escape_markdown(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", escape_control_characters(text))


def format_csv(rows: Iterable[Iterable[Any]]) -> str:
    """Return CSV text. Numbers keep full precision, and None is an empty cell."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [
            escape_csv_formula(escape_control_characters(cell)) if isinstance(cell, str) else cell
            for cell in row
        ]
        for row in rows
    )
    return text.getvalue()


def format_csv_records(columns: Sequence[str], records: Iterable[Mapping[str, Any]]) -> str:
    return format_csv([columns, *([record.get(name) for name in columns] for record in records)])


def read_cells(path: Path) -> dict[int, list[str]]:
    """Return the non-empty cells of each non-empty line, by line number.

    Raises:
        InputError: The file exceeds `MAX_BYTES` or is not UTF-8 CSV.
    """
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES // 10**6} MB, too large for a list of clips")
    try:
        text = path.read_text(encoding="utf-8-sig")
        # The comma is the fallback: next to another separator, it is a decimal mark.
        min_count = max(text.strip().count("\n") / 2, 1)
        separator = next((char for char in ";\t" if text.count(char) >= min_count), ",")
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        lines = [(reader.line_num, list(filter(None, map(str.strip, row)))) for row in reader]
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{path} is not CSV in UTF-8 ({error}); save it as that") from error
    return {number: cells for number, cells in lines if cells}
