"""The shared Matplotlib style. It avoids pyplot, so there is no global figure."""

import io
import math
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import cycle
from typing import Any

import numpy as np
from cycler import cycler
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from oddhum.detectors.registry import METHODS
from oddhum.support.types import FloatArray

# The Okabe-Ito palette, which is safe for color-blind readers.
BLUE, VERMILION, GREEN, ORANGE = "#0072B2", "#D55E00", "#009E73", "#E69F00"
PURPLE, SKY, GRAY = "#CC79A7", "#56B4E9", "#666666"
METHOD_COLORS = frozendict(zip(METHODS, cycle([GREEN, VERMILION, BLUE, GRAY, ORANGE, PURPLE])))
LEVEL_COLORMAP = "magma"

_TICK_MANTISSAS = (1, 2, 4, 6, 3, 5, 7, 8, 1.5)  # in order of preference
_TICK_DECADE_COUNT = 3
_MIN_TICK_SPACING_FRACTION = 0.11
_RC_PARAMS: Mapping[str, Any] = frozendict(
    {
        "axes.prop_cycle": cycler(color=[BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, GRAY]),
        "axes.spines.right": False,
        "axes.spines.top": False,
        "axes.titlesize": "medium",
        "font.size": 9,
        "image.aspect": "auto",
        "image.cmap": LEVEL_COLORMAP,
        "image.origin": "lower",
        "legend.frameon": False,
        "savefig.dpi": 130,
        "text.parse_math": False,  # a file name may contain dollar signs
    }
)
# Matplotlib's settings are process-wide, so only one thread may draw at a time.
_DRAWING_LOCK = threading.RLock()


@contextmanager
def create_figure(
    width_inches: float, height_inches: float, rc_params: Mapping[str, Any] = frozendict()
) -> Iterator[Figure]:
    """Yield a new figure. The style, with `rc_params` added, applies only inside the block."""
    with _DRAWING_LOCK, style.context({**_RC_PARAMS, **rc_params}, after_reset=True):
        yield Figure(figsize=(width_inches, height_inches), layout="constrained")


def render_figure(figure: Figure, image_format: str = "png") -> bytes:
    """Encode `figure` in any format that Matplotlib writes."""
    image = io.BytesIO()
    with warnings.catch_warnings():
        # Glyphs that the font lacks are drawn as boxes, which is acceptable in a file name.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(image, format=image_format)
    return image.getvalue()


def convert_hz_to_band_index(hz: FloatArray | list[float], centers_hz: FloatArray) -> FloatArray:
    """Return the fractional band index of each frequency, given the bands' `centers_hz`."""
    return np.interp(hz, centers_hz, np.arange(len(centers_hz)))


def set_frequency_ticks(axis: Axis, centers_hz: FloatArray) -> None:
    """Label an axis of band indices with round frequencies that do not overlap."""
    top_exponent = math.floor(math.log10(centers_hz[-1]))
    min_spacing = _MIN_TICK_SPACING_FRACTION * len(centers_hz)
    labels: dict[float, str] = {}
    for exponent in range(top_exponent, top_exponent - _TICK_DECADE_COUNT, -1):
        for hz in (mantissa * 10.0**exponent for mantissa in _TICK_MANTISSAS):
            index = float(convert_hz_to_band_index([hz], centers_hz)[0])
            is_separated = all(abs(index - other) > min_spacing for other in labels)
            if is_separated and centers_hz[0] <= hz <= centers_hz[-1]:
                labels[index] = f"{hz:g}"
    axis.set_ticks(list(labels), list(labels.values()))


def label_frequency_axis(axes: Axes, centers_hz: FloatArray) -> None:
    """Label a vertical axis of band indices in Hz."""
    set_frequency_ticks(axes.yaxis, centers_hz)
    axes.set_ylabel("frequency (Hz)")


def draw_spectrogram(
    axes: Axes,
    levels_db: FloatArray,
    *,
    centers_hz: FloatArray,
    seconds: float,
    range_db: tuple[float, float],
    start_seconds: float = 0,
) -> AxesImage:
    """Draw `levels_db` of shape (band_count, frame_count), lasting `seconds`, against Hz."""
    extent = (start_seconds, start_seconds + seconds, -0.5, len(levels_db) - 0.5)
    image = axes.imshow(levels_db, extent=extent, vmin=range_db[0], vmax=range_db[1])
    label_frequency_axis(axes, centers_hz)
    axes.set_xlabel("time (s)")
    return image
