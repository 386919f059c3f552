"""What a decoder provides."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime
from io import BufferedReader
from typing import Any, Protocol

from numpy.typing import NDArray

from oddhum.support.errors import InputError

BLOCK_VALUE_COUNT = 1 << 20
MAX_CHANNEL_COUNT = 64
MIN_SAMPLE_RATE, MAX_SAMPLE_RATE = 50, 384_000

type SampleBlocks = Iterator[NDArray[Any]]


@dataclass(frozen=True)
class SampleStream:
    """The decoded content of one source.

    Attributes:
        sample_rate: In Hz, or None if the source states none.
        frame_count: Samples per channel. It may be an estimate, and never limits decoding.
        channel_names: One per signal channel. An unnamed channel has its index as its name.
        read_blocks: Maps channel indices to blocks of shape (channels, samples), as floats or
            full-scale integers. A truncated or corrupt source raises InputError after its last
            valid block.
        lossy_encoding: The name of the encoding if it alters the signal, else empty.
        has_full_scale: False if the samples are in arbitrary units.
        recorded_at: The start time that the metadata states.
        is_header_final: False if the header does not describe the data that follows it, as in
            a file that is still being written.
        is_preselected: Whether the channels are already the selection from another source.
    """

    sample_rate: int | None
    frame_count: int
    channel_names: tuple[str, ...]
    read_blocks: Callable[[Sequence[int]], SampleBlocks]
    lossy_encoding: str = ""
    has_full_scale: bool = True
    recorded_at: datetime | None = None
    is_header_final: bool = True
    is_preselected: bool = False


class Decoder(Protocol):
    def __call__(self, file: BufferedReader, /) -> AbstractContextManager[SampleStream]:
        """Open a seekable file, positioned at its start. Invalid content raises InputError."""


def validate_channel_count(channel_count: int) -> None:
    if not 1 <= channel_count <= MAX_CHANNEL_COUNT:
        raise InputError(f"{channel_count:,} channels, and the limit is {MAX_CHANNEL_COUNT}")


def create_channel_names(channel_count: int) -> tuple[str, ...]:
    """The names of unnamed channels. Raises InputError for an unsupported `channel_count`."""
    validate_channel_count(channel_count)
    return tuple(map(str, range(channel_count)))


def create_truncation_error(detail: str) -> InputError:
    return InputError(
        f"the file is truncated or still being written ({detail}); "
        "wait for the recorder, or copy it again"
    )


def create_decoding_error(detail: str) -> InputError:
    return InputError(
        f"the file is corrupt or truncated ({detail.rstrip('.')}); copy or export it again"
    )
