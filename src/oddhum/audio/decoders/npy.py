"""NumPy's NPY files: a vector, a matrix or a structured array."""

from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddhum.audio.decoders.arrays import Vector, create_table_stream, split_matrix
from oddhum.audio.decoders.protocol import SampleStream, create_decoding_error


@contextmanager
def open_npy(file: BufferedReader) -> Iterator[SampleStream]:
    def map_array(field: str) -> NDArray[Any]:
        array: NDArray[Any] = np.load(file.name, mmap_mode="r")
        return array[field] if field else array

    def split_field(field: str) -> list[Vector]:
        array = map_array(field)
        if array.dtype.kind not in "fiumM":
            return []
        # One mapping per block, since the pages of a mapping stay resident until it is closed.
        return split_matrix(field, array.shape, lambda index: np.array(map_array(field)[index]))

    try:
        vectors = [*split_field(field) for field in map_array("").dtype.names or [""]]
    except (ValueError, EOFError, SyntaxError, TokenError) as error:
        raise create_decoding_error(str(error)) from error
    yield create_table_stream(vectors)
