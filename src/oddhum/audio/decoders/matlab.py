"""MATLAB's MAT files: versions 5 to 7 through SciPy, and 7.3, which is HDF5, through pyfive."""

import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from io import BufferedReader, UnsupportedOperation
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import pyfive
lazy from scipy.io import loadmat

from oddhum.audio.decoders.arrays import create_table_stream, split_matrix
from oddhum.audio.decoders.protocol import SampleStream, create_decoding_error

_SAMPLE_RATE_NAME = re.compile(
    r"(.*\.)?(fs|sr|sampl(e|ing)_?(rate|freq(uency)?))(_?hz)?", re.IGNORECASE
)
_NUMERIC_CLASS = re.compile(rb"double|single|u?int\d+")
# Shorter arrays are parameters, such as a date or a bearing's geometry.
_MIN_SIGNAL_LENGTH = 32


@contextmanager
def open_mat(file: BufferedReader) -> Iterator[SampleStream]:
    with _translate_errors(), warnings.catch_warnings(action="ignore"):
        variables = dict(_iterate_arrays(loadmat(file, simplify_cells=True, mat_dtype=True)))
    yield _create_stream(variables)


@contextmanager
def open_mat_hdf5(file: BufferedReader) -> Iterator[SampleStream]:
    with _FileWithoutDescriptor(file.raw) as content:
        with _translate_errors():
            variables = dict(_iterate_datasets(pyfive.File(content)))
        yield _create_stream(variables)


class _FileWithoutDescriptor(BufferedReader):
    """pyfive reopens a file that has a descriptor, and then omits the MAT header's offset."""

    def fileno(self) -> int:
        raise UnsupportedOperation("fileno")


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # on corrupt input, both parsers raise many unrelated types
        raise create_decoding_error(str(error) or type(error).__name__) from error


def _iterate_arrays(struct: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in struct.items():
        if name.startswith("__"):
            continue
        if isinstance(value, dict):
            yield from _iterate_arrays(value, f"{prefix}{name}.")
        elif isinstance(value, np.ndarray | int | float) and np.asarray(value).dtype.kind in "fiu":
            yield prefix + name, np.atleast_1d(value)


def _iterate_datasets(group: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name in group:
        if name.startswith("#"):  # the contents of cell arrays and objects
            continue
        member = group[name]
        if isinstance(member, pyfive.Group):
            yield from _iterate_datasets(member, f"{prefix}{name}.")
        elif member.dtype.kind in "fiu" and _NUMERIC_CLASS.fullmatch(
            member.attrs.get("MATLAB_class", b"double")
        ):
            yield prefix + name, member


def _create_stream(variables: Mapping[str, Any]) -> SampleStream:
    sample_rate = None
    vectors = []
    for name, variable in variables.items():
        if max(variable.shape, default=1) >= _MIN_SIGNAL_LENGTH:
            vectors += split_matrix(name, variable.shape, partial(_read_variable, variable))
        elif variable.size == 1 and _SAMPLE_RATE_NAME.fullmatch(name):
            value = float(_read_variable(variable, ...).item())
            sample_rate = round(value) if np.isfinite(value) else None
    return create_table_stream(vectors, sample_rate)


def _read_variable(variable: Any, index: Any) -> NDArray[Any]:
    with _translate_errors():
        return np.asarray(variable[index])
