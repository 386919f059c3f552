"""A job's result as a .npz file, which preserves the memory order of arrays."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from oddhum.jobs.serialization import deserialize_record, serialize_record
from oddhum.support.atomic_write import open_atomic
from oddhum.support.errors import OddhumError


def write_result(path: Path, value: object) -> None:
    structure, arrays = serialize_record(value)
    with open_atomic(path) as file:
        np.savez(file, allow_pickle=False, structure=structure.encode(), **arrays)


def read_result(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            arrays = np.lib.npyio.NpzFile(file)
            return deserialize_record(arrays["structure"].item().decode(), arrays)
    except (KeyError, ValueError, EOFError, ImportError, zipfile.BadZipFile) as error:
        raise OddhumError(f"{path} is damaged ({error}); delete it and run again") from error
