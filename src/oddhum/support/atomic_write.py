"""Atomic file replacement that never destroys a read-only, special or unrelated file."""

import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from oddhum.support.errors import InputError, name_file_in_errors
from oddhum.support.types import StrPath

_HEADER_BYTES = 1 << 20


@dataclass(frozen=True)
class FileKind:
    """The kind of file that a writer produces, and may therefore replace.

    Attributes:
        description: A noun phrase for error messages, such as "an oddhum model".
        header_pattern: A regular expression that matches at the start of such a file. `.` also
            matches a newline, and only the first megabyte is read.
    """

    description: str
    header_pattern: bytes

    def matches_file(self, path: Path) -> bool:
        """Return whether the regular file `path` is of this kind, or empty as from `mktemp`."""
        with path.open("rb") as file:
            header = file.read(_HEADER_BYTES)
        return not header or re.match(self.header_pattern, header, re.DOTALL) is not None


ANY_FILE = FileKind("a regular file", rb"")
PNG_FILE = FileKind("a PNG image", rb"\x89PNG")
NPZ_FILE = FileKind("a NumPy archive", rb"PK\x03\x04.{26}\w+\.npy")
WAV_FILE = FileKind("a WAV file", rb"RIFF.{4}WAVE")


def resolve_output_path(path: StrPath, kind: FileKind = ANY_FILE) -> Path:
    """Expand `~` and symbolic links, and verify that `path` may be written.

    Call it before long work in order to fail early. The writers call it again.

    Raises:
        InputError: `path` exists and is not a writable regular file of `kind`.
    """
    target = Path(path).expanduser().resolve()
    try:
        mode = target.stat().st_mode
    except FileNotFoundError:
        return target
    if not stat.S_ISREG(mode):
        problem = "is a directory" if stat.S_ISDIR(mode) else "is not a regular file"
    # os.access always passes for root, so the mode bits are checked too.
    elif not (mode & 0o222 and os.access(target, os.W_OK)):
        problem = "is read-only"
    elif not kind.matches_file(target):
        problem = f"exists and is not {kind.description}"
    else:
        return target
    raise InputError(f"{path} {problem}; choose another output path")


@contextmanager
def open_atomic(path: StrPath, kind: FileKind = ANY_FILE) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces `path` when the block exits without an exception.

    Missing directories are created. A replaced file keeps its mode and, if permitted, its owner.

    Raises:
        InputError: See `resolve_output_path`.
        OSError: The write failed. `filename` is `path`.
    """
    with _stage_replacement(path, kind) as temporary_path, _open_synced(temporary_path) as file:
        yield file


def write_atomic(path: StrPath, content: bytes | str, kind: FileKind = ANY_FILE) -> None:
    """Replace `path` with `content`, as `open_atomic` does. Text is encoded as UTF-8."""
    write_files_atomic([(path, content, kind)])


def write_files_atomic(
    files: Iterable[tuple[StrPath, bytes | str, FileKind]],
) -> None:
    """Write (path, content, kind) triples. None is replaced until all are on disk."""
    with ExitStack() as stack:
        for path, content, kind in files:
            with _open_synced(stack.enter_context(_stage_replacement(path, kind))) as file:
                file.write(
                    content.encode(errors="replace") if isinstance(content, str) else content
                )


@contextmanager
def _stage_replacement(path: StrPath, kind: FileKind) -> Iterator[Path]:
    """Yield an empty temporary file with the permissions of `path`, and rename it on success."""
    target = resolve_output_path(path, kind)
    temporary_path = target.with_name(f".{os.urandom(6).hex()}.part")
    try:
        with name_file_in_errors(path):
            target.parent.mkdir(parents=True, exist_ok=True)
            temporary_path.touch(exist_ok=False)
            _copy_permissions(target, temporary_path)
            yield temporary_path
            temporary_path.replace(target)
    except OSError as error:
        if error.filename != str(temporary_path):
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
    finally:
        with suppress(OSError):
            temporary_path.unlink()


@contextmanager
def _open_synced(path: Path) -> Iterator[BinaryIO]:
    with path.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def _copy_permissions(source: Path, destination: Path) -> None:
    try:
        status = source.stat()
    except FileNotFoundError:
        return
    # Only root may change the owner, and FAT file systems store neither owner nor mode.
    if sys.platform != "win32":
        for user_id, group_id in ((-1, status.st_gid), (status.st_uid, -1)):
            with suppress(PermissionError):
                os.chown(destination, user_id, group_id)
    with suppress(PermissionError):
        destination.chmod(stat.S_IMODE(status.st_mode))
