"""The WAV comment with which a saved clip keeps the properties of its source."""

import re
from collections.abc import Sequence
from dataclasses import replace
lazy import json

from oddhum.audio.decoders.protocol import SampleStream

_PREFIX = "oddhum:"


def format_clip_comment(
    channel_names: Sequence[str], has_full_scale: bool, lossy_encoding: str
) -> str:
    """The comment for a WAV file that holds exactly the selected channels of a source."""
    return _PREFIX + json.dumps(
        {
            "channel_names": list(channel_names),
            "has_full_scale": has_full_scale,
            "lossy_encoding": lossy_encoding,
        }
    )


def apply_clip_comment(stream: SampleStream, info_chunk: bytes) -> SampleStream:
    """Return `stream` with the properties in a LIST INFO chunk's comment, if they are valid."""
    comment = re.search(rb"ICMT....%b([^\0]+)" % _PREFIX.encode(), info_chunk, re.DOTALL)
    try:
        fields = json.loads(comment[1]) if comment else None
    except ValueError:
        return stream
    match fields:
        case {
            "channel_names": list(names),
            "has_full_scale": bool(has_full_scale),
            "lossy_encoding": str(lossy_encoding),
        } if len(names) == len(stream.channel_names):
            return replace(
                stream,
                channel_names=tuple(map(str, names)),
                has_full_scale=has_full_scale,
                lossy_encoding=lossy_encoding,
                is_preselected=True,
            )
    return stream
