import errno
import os
import stat

import pytest

from oddhum import InputError
from oddhum.support.atomic_write import FileKind, open_atomic, write_atomic, write_files_atomic

NOTE_FILE = FileKind("a note", rb"note:")


@pytest.fixture
def note_path(tmp_path):
    path = tmp_path / "note.txt"
    path.write_text("note: old")
    return path


@pytest.mark.parametrize("old_content", ["note: old", ""])
def test_file_of_same_kind_is_replaced_and_keeps_its_mode(note_path, old_content):
    note_path.write_text(old_content)
    note_path.chmod(0o640)
    write_atomic(note_path, "note: new", NOTE_FILE)
    assert note_path.read_text() == "note: new"
    assert stat.S_IMODE(note_path.stat().st_mode) == 0o640
    assert list(note_path.parent.iterdir()) == [note_path]


def test_file_of_other_kind_is_preserved(note_path):
    note_path.write_text("file,label")
    with pytest.raises(InputError, match=r"note\.txt exists and is not a note"):
        write_atomic(note_path, "note: new", NOTE_FILE)
    assert note_path.read_text() == "file,label"


def test_read_only_file_is_preserved(note_path):
    note_path.chmod(0o444)
    with pytest.raises(InputError, match="read-only"):
        write_atomic(note_path, "note: new", NOTE_FILE)
    assert note_path.read_text() == "note: old"


@pytest.mark.parametrize(
    ("create", "message"), [(os.mkfifo, "not a regular file"), (os.mkdir, "is a directory")]
)
def test_special_file_is_preserved(tmp_path, create, message):
    create(tmp_path / "output")
    with pytest.raises(InputError, match=message):
        write_atomic(tmp_path / "output", "note: new", NOTE_FILE)
    assert not (tmp_path / "output").is_file()


def test_symbolic_link_is_followed(note_path):
    link = note_path.with_name("link")
    link.symlink_to(note_path)
    write_atomic(link, "note: new", NOTE_FILE)
    assert link.is_symlink()
    assert note_path.read_text() == "note: new"


def test_tilde_expands_to_home_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    write_atomic("~/x", "note: new")
    assert (tmp_path / "home/x").read_text() == "note: new"
    assert not (tmp_path / "~").exists()


def test_disk_error_names_target_and_preserves_it(note_path):
    with pytest.raises(OSError, match=r"No space.*note\.txt"), open_atomic(note_path):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    assert note_path.read_text() == "note: old"
    assert list(note_path.parent.iterdir()) == [note_path]


def test_failure_in_last_file_replaces_none(note_path):
    paths = [note_path, note_path.with_name("new.txt"), note_path.parent]
    with pytest.raises(InputError):
        write_files_atomic((path, "note: new", NOTE_FILE) for path in paths)
    assert note_path.read_text() == "note: old"
    assert list(note_path.parent.iterdir()) == [note_path]
