"""Read-modify-write of a model file, serialized across processes."""

import os
from collections.abc import Callable
from pathlib import Path

lazy from filelock import FileLock

from oddhum.model.model import Model, load
from oddhum.model_file.container import MODEL_FILE
from oddhum.support.atomic_write import resolve_output_path, write_atomic


def get_backup_path(path: str | os.PathLike[str]) -> Path:
    """Return where `edit_model_file` keeps the model that it replaces at `path`."""
    return Path(f"{Path(path).expanduser()}.previous")


def edit_model_file(
    path: str | os.PathLike[str],
    output_path: str | os.PathLike[str],
    edit: Callable[[Model], Model],
) -> Model:
    """Load the model at `path`, apply `edit`, and save and return the result.

    Concurrent edits of one `output_path` take turns. A model that is replaced is first copied to
    `get_backup_path(output_path)`.
    """
    target = resolve_output_path(output_path, MODEL_FILE)
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(target.with_name(f".{target.name}.lock")):
        model = edit(load(path))
        if target.is_file():
            write_atomic(get_backup_path(output_path), target.read_bytes(), MODEL_FILE)
        model.save(output_path)
    return model
