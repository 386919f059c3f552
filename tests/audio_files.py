"""Encoding simulated samples as recorders do, and reading them back."""

import io

import av
import numpy as np
import soundfile

from oddhum.audio.options import ReadOptions
from oddhum.audio.recording import open_recording


def encode_soundfile(samples, file_format="WAV", subtype="PCM_16", sample_rate=16_000, **options):
    buffer = io.BytesIO()
    soundfile.write(buffer, samples, sample_rate, subtype, format=file_format, **options)
    return buffer.getvalue()


def encode_ffmpeg(samples, container, codec, *, sample_rate=16_000, options=None, tags=None):
    """Return the bytes of a mono file. `options` go to the muxer."""
    buffer = io.BytesIO()
    with av.open(buffer, "w", format=container, container_options=options) as output:
        output.metadata.update(tags or {})
        track = output.add_stream(codec, rate=sample_rate, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.float32(samples)[None], format="flt", layout="mono")
        frame.sample_rate, frame.pts = sample_rate, 0
        for packet in [*track.encode(frame), *track.encode(None)]:
            output.mux(packet)
    return buffer.getvalue()


def read_recording(source, channel="all", sample_rate=None):
    """Return the closed `Recording` and all its samples, as (channels, samples)."""
    with open_recording(source, ReadOptions(channel, sample_rate)) as recording:
        return recording, np.hstack(list(recording.iterate_blocks()))
