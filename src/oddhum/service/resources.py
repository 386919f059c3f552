"""Limits that keep the memory of many monitor threads bounded."""

import ctypes
import platform
from contextlib import closing
from dataclasses import dataclass
from threading import Semaphore

from oddhum.audio.options import ReadOptions
from oddhum.features.extractor import FeatureExtractor
from oddhum.monitor.sources.protocol import LiveSource, WindowStream

_M_ARENA_MAX, _ARENA_COUNT = -8, 2
_SLOT_TIMEOUT_SECONDS = 5


def limit_malloc_arenas() -> None:
    """glibc has eight arenas for each core, and each would retain a window's temporary arrays."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, _ARENA_COUNT)


@dataclass(frozen=True)
class ThrottledSource:
    """A `LiveSource` that holds one of `slots` while its consumer processes a window.

    Waiting has a timeout, so that machines that hang in a slot cannot stop the others.
    """

    source: LiveSource
    slots: Semaphore

    def infer_extractor(
        self, options: ReadOptions, window_seconds: float | None
    ) -> FeatureExtractor | None:
        return self.source.infer_extractor(options, window_seconds)

    def iterate_windows(self, extractor: FeatureExtractor) -> WindowStream:
        with closing(self.source.iterate_windows(extractor)) as stream:
            for item in stream:
                has_slot = item is not None and self.slots.acquire(timeout=_SLOT_TIMEOUT_SECONDS)
                try:
                    yield item
                finally:
                    if has_slot:
                        self.slots.release()

    def close(self) -> None:
        self.source.close()
