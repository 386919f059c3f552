"""The safetensors container: format number, JSON structure, arrays and checksum."""

import hashlib
import json
import os
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from oddhum.audio.sources import has_audio_suffix
from oddhum.model_file import format_1, format_2
from oddhum.model_file.codec import Arrays
from oddhum.model_file.contents import ModelContents
from oddhum.support.atomic_write import FileKind, write_atomic
from oddhum.support.errors import InputError

_SCHEMAS = frozendict({1: format_1.MODEL, 2: format_2.MODEL})
FORMAT_VERSION = max(_SCHEMAS)
MODEL_FILE = FileKind("an oddhum model", rb'.{8}\{.*?"oddhum_format"')


def write_model_file(path: str | os.PathLike[str], contents: ModelContents) -> None:
    """Write `contents` atomically, in the current format."""
    arrays: Arrays = {}
    structure = json.dumps(_SCHEMAS[FORMAT_VERSION].encode(contents, "model", arrays))
    metadata = {
        "oddhum_format": str(FORMAT_VERSION),
        "structure": structure,
        "sha256": _compute_digest(structure, arrays),
    }
    write_atomic(path, save(arrays, metadata), MODEL_FILE)


def read_model_file(path: str | os.PathLike[str]) -> tuple[ModelContents, int]:
    """Return the contents of a model file of any released format, and its format number.

    Raises:
        InputError: The file is missing, damaged, not a model, or of a newer format.
    """
    path = Path(path).expanduser()
    if path.is_dir() or has_audio_suffix(path):
        raise InputError(f"{path} is a directory or a recording; the model comes first")
    if not path.is_file():
        raise InputError(f"there is no model file {path}; make one with `oddhum fit`")
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            arrays = file.get_tensors()
        version = int(metadata["oddhum_format"])
        if version > FORMAT_VERSION:
            raise InputError(
                f"{path} has the newer format {version}, and this oddhum reads up to "
                f"{FORMAT_VERSION}; upgrade oddhum"
            )
        if _compute_digest(metadata["structure"], arrays) != metadata["sha256"]:
            raise InputError(f"{path} was altered or damaged; restore it, or fit again")
        structure = json.loads(metadata["structure"])
        contents: ModelContents = _SCHEMAS[version].decode(structure, "model", arrays)
    except InputError:
        raise
    except (SafetensorError, KeyError, TypeError, ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is not an oddhum model, or was cut short or damaged ({error}); "
            "restore it, or fit again"
        ) from error
    return contents, version


def _compute_digest(structure: str, arrays: Arrays) -> str:
    digest = hashlib.sha256(structure.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.name} {list(array.shape)}".encode())
        digest.update(array.data)
    return digest.hexdigest()
