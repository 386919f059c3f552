"""The interface of live sources."""

from collections.abc import Generator
from typing import Protocol

from oddhum.audio.options import ReadOptions
from oddhum.audio.windows import DecodeFailure, Window
from oddhum.features.extractor import FeatureExtractor

IDLE_SECONDS = 0.25

type WindowStream = Generator[Window | DecodeFailure | None]
"""Windows as they arrive.

None marks a point at which the stream can be closed and reopened without repeating a window. It
comes between files, between a stream's windows, and after each `IDLE_SECONDS` without input.
"""


class LiveSource(Protocol):
    def infer_extractor(
        self, options: ReadOptions, window_seconds: float | None
    ) -> FeatureExtractor | None:
        """Return an extractor that suits the input, or None after `IDLE_SECONDS` without any."""

    def iterate_windows(self, extractor: FeatureExtractor) -> WindowStream:
        """Yield windows from where the previous call stopped.

        Raises:
            InputError: The source cannot supply the rate or the channels of `extractor`.
        """

    def close(self) -> None:
        """Release the device or the connection."""
