"""Which files below a directory are recordings, and their order."""

import logging
import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from oddhum.audio.decoders.formats import (
    AUDIO_SUFFIXES,
    SIGNATURE_BYTE_COUNT,
    TABLE_SUFFIXES,
    detect_container,
)
from oddhum.audio.files import read_file_head
from oddhum.support.errors import InputError
lazy from oddhum.audio.decoders.dialect import detect_dialect

_logger = logging.getLogger(__name__)

_SYSTEM_DIRECTORIES = frozenset({"lost+found", "$RECYCLE.BIN", "System Volume Information"})
_TEMPORARY_NAME = re.compile(r".*(\.(part|partial|filepart|crdownload|tmp|temp|bak)|~)", re.I)
_ANNOTATION_STEM = re.compile(
    r"(.*[-_ .])?(labels|scores|annotations|metadata|manifest)|label|score"
    r"|(anomaly_score|decision_result|ground_truth|attributes)(_.*)?",
    re.IGNORECASE,
)
_ANNOTATION_COLUMN = re.compile(
    rb'(^|[,;\t])"?(file_?(name|path)?|path|clip|(anomaly_)?score|verdict|p?auc)"?([,;\t]|$)', re.I
)
_RECORDING_NAME = re.compile(
    rb"\w(%b)\b" % "|".join(map(re.escape, AUDIO_SUFFIXES | TABLE_SUFFIXES)).encode(), re.I
)
_LINE, _DELIMITER = re.compile(rb"[^\r\n]+"), re.compile(rb"[,;\t]")
_SNIFFED_BYTE_COUNT, _MIN_TEXT_ROW_COUNT = 8192, 32
# Fewer tables than this are too few to fit a model; more per audio file are no sidecar files.
_MIN_TABLE_COUNT, _MAX_SIDECARS_PER_FILE = 8, 2


def has_audio_suffix(path: Path) -> bool:
    """Whether the name is an audio file's. Hidden files, such as `._clip.wav`, are excluded."""
    return path.suffix.lower() in AUDIO_SUFFIXES and not path.name.startswith(".")


def is_audio_file(path: Path) -> bool:
    """Whether the suffix or the content is that of an audio file."""
    return has_audio_suffix(path) or bool(
        detect_container(read_file_head(path, SIGNATURE_BYTE_COUNT))
    )


def get_natural_sort_key(path: str | os.PathLike[str]) -> tuple[list[str | int], str]:
    """Orders numbers by value, so that `rec2` precedes `rec10`."""
    text = os.fspath(path)
    parts = re.split(r"(\d+)", text)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], text


def find_audio_files(directory: Path) -> Iterator[Path]:
    """The recordings below `directory`, audio files and sample tables, in natural order.

    Symbolic links are followed, and each directory is visited once. A directory that cannot be
    listed is yielded itself, so that opening it reports the cause.
    """
    paths: list[Path] = []
    tables: set[Path] = set()
    for path, is_unreadable in _walk_directory(directory, set()):
        if path.suffix.lower() in TABLE_SUFFIXES and not is_unreadable:
            head = read_file_head(path, _SNIFFED_BYTE_COUNT)
            if detect_container(head):
                paths.append(path)
            elif _is_sample_table(path, head):
                paths.append(path)
                tables.add(path)
        elif is_unreadable or (not _TEMPORARY_NAME.fullmatch(path.name) and is_audio_file(path)):
            paths.append(path)
    auxiliary = (
        _find_auxiliary_tables(tables, set(paths) - tables)
        if 0 < len(tables) < len(paths)
        else set()
    )
    return (path for path in paths if path not in auxiliary)


def _walk_directory(directory: Path, visited: set[str]) -> Iterator[tuple[Path, bool]]:
    """Each visible file and each unreadable directory, with a flag for the latter."""
    if (real_path := os.path.realpath(directory)) in visited:
        return
    visited.add(real_path)
    try:
        with os.scandir(directory) as scan:
            entries = [
                entry
                for entry in scan
                if not entry.name.startswith(".") and entry.name not in _SYSTEM_DIRECTORIES
            ]
    except FileNotFoundError, NotADirectoryError:
        return
    except OSError:
        yield directory, True
        return
    subdirectories = []
    for entry in sorted(entries, key=lambda entry: get_natural_sort_key(entry.name)):
        if _is_directory(entry):
            subdirectories.append(directory / entry.name)
        else:
            yield directory / entry.name, False
    for subdirectory in subdirectories:
        yield from _walk_directory(subdirectory, visited)


def _is_directory(entry: os.DirEntry[str]) -> bool:
    with suppress(OSError):  # a symbolic link to itself
        return entry.is_dir()
    return False


def _is_sample_table(path: Path, head: bytes) -> bool:
    """False for labels and scores, and for a `.txt` file that is not a table of numbers."""
    if _ANNOTATION_STEM.fullmatch(path.stem):
        return False
    if (suffix := path.suffix.lower()) in (".mat", ".npy"):
        return True
    head = head.removeprefix(b"\xef\xbb\xbf")
    if suffix == ".txt" and not _has_numeric_rows(head):
        return False
    first_line = _LINE.match(head)
    # A title may name a file or a score too, but it is not the header of every row.
    middle_line = _LINE.search(head, head.find(b"\n", len(head) // 2 - 1, -1) + 1)
    if not first_line or not middle_line:
        return True
    if _RECORDING_NAME.search(middle_line[0]):
        return False
    return not (
        _ANNOTATION_COLUMN.search(first_line[0])
        and not _RECORDING_NAME.search(first_line[0])
        and len(_DELIMITER.findall(first_line[0])) == len(_DELIMITER.findall(middle_line[0]))
    )


def _has_numeric_rows(head: bytes) -> bool:
    with suppress(InputError):
        dialect = detect_dialect(head)
        row_count = len(head.splitlines()) - dialect.header_line_count
        return row_count >= _MIN_TEXT_ROW_COUNT and dialect.is_mostly_numeric
    return False


def _find_auxiliary_tables(tables: set[Path], audio_files: set[Path]) -> set[Path]:
    """Tables that accompany audio. One stray audio file does not hide a directory of tables."""
    table_counts = Counter(path.parent for path in tables)
    audio_counts = Counter(path.parent for path in audio_files)
    directories = {
        directory
        for directory, table_count in table_counts.items()
        if table_count <= _MAX_SIDECARS_PER_FILE * audio_counts[directory]
        or (table_count < _MIN_TABLE_COUNT and len(tables) <= len(audio_files))
    }
    for directory in directories:
        _logger.debug("Skipping the tables in %s, which accompany audio files", directory)
    return {path for path in tables if path.parent in directories}
