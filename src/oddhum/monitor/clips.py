"""Windows as lossless, timestamped WAV files."""

import io
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count
from typing import Self

import numpy as np
import soundfile

from oddhum.audio.decoders.clip_comment import format_clip_comment
from oddhum.audio.windows import Window

CLIP_NAME_PATTERN = re.compile(r"\d{8}T\d{6}\.\d{3}Z-\d{7,}\.wav")
_INT16_FULL_SCALE = 2**15
_sequence_numbers = count(1)


@dataclass(frozen=True, eq=False)
class Clip:
    """The name and content of a WAV file from which the same model reads the same window."""

    name: str
    content: bytes

    @classmethod
    def from_window(cls, window: Window) -> Self:
        """Encode `window` in 16 bits if that is exact, and otherwise as 32-bit floats."""
        frames, buffer = window.samples.T, io.BytesIO()
        with np.errstate(all="ignore"):
            pcm = (frames * _INT16_FULL_SCALE).astype(np.int16)
        is_exact = bool((pcm / np.float32(_INT16_FULL_SCALE) == frames).all())
        subtype = "PCM_16" if is_exact else "FLOAT"
        with soundfile.SoundFile(
            buffer, "w", window.sample_rate, frames.shape[1], subtype, format="WAV"
        ) as file:
            file.comment = format_clip_comment(
                window.channel_names, window.has_full_scale, window.lossy_encoding
            )
            file.write(pcm if is_exact else frames)
        return cls(f"{create_timestamped_name(window.recorded_at)}.wav", buffer.getvalue())


def create_timestamped_name(time: datetime | None) -> str:
    """Name `time`, or else now, in UTC. A sequence number keeps a fast replay in order."""
    stamp = f"{(time or datetime.now(UTC)).astimezone(UTC):%Y%m%dT%H%M%S.%f}"[:-3]
    return f"{stamp}Z-{next(_sequence_numbers):07}"
