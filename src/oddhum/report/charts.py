"""The size, style and verdict colors of the report's charts."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from oddhum.plotting.style import (
    BLUE,
    GRAY,
    ORANGE,
    PURPLE,
    VERMILION,
    create_figure,
    render_figure,
)
from oddhum.scoring.results import Verdict

VERDICT_COLORS = frozendict(
    {
        Verdict.ANOMALY: VERMILION,
        Verdict.SILENT: PURPLE,
        Verdict.UNUSABLE: GRAY,
        Verdict.UNFAMILIAR: ORANGE,
        Verdict.HEALTHY: BLUE,
        Verdict.STOPPED: "#9aa3ad",
    }
)
WIDTH_INCHES = 4.5
_MEDIA_TYPES = frozendict(png="image/png", jpeg="image/jpeg", svg="image/svg+xml")
_LABEL_OFFSET_X_INCHES, _LABEL_OFFSET_Y_INCHES = 0.46, 0.27
_RC_PARAMS = frozendict(
    {
        "axes.edgecolor": "#9aa3ad",
        "axes.formatter.useoffset": False,
        "axes.labelcolor": "#47515c",
        "axes.titley": 1.0,  # an automatic position would measure every tick label
        "font.sans-serif": ["DejaVu Sans", "Verdana"],  # these have similar metrics
        "image.interpolation_stage": "data",  # resamples one channel instead of four
        "legend.columnspacing": 1.2,
        "legend.handlelength": 1.3,
        "legend.handletextpad": 0.5,
        "lines.linewidth": 1.2,
        "savefig.dpi": 200,
        "svg.fonttype": "none",  # the browser renders the text
        "xtick.color": "#47515c",
        "ytick.color": "#47515c",
    }
)


@dataclass(frozen=True)
class EncodedImage:
    media_type: str
    content: bytes


@contextmanager
def create_report_figure(
    width_inches: float = WIDTH_INCHES, height_inches: float = 3.2
) -> Iterator[Figure]:
    """Yield a figure with fixed margins, which align adjacent charts and need no layout pass."""
    with create_figure(width_inches, height_inches, _RC_PARAMS) as figure:
        figure.set_layout_engine(None)
        figure.subplots_adjust(
            left=0.62 / width_inches,
            right=1 - 0.2 / width_inches,
            bottom=0.46 / height_inches,
            top=1 - 0.3 / height_inches,
        )
        yield figure


def encode_figure(figure: Figure, image_format: Literal["png", "jpeg", "svg"]) -> EncodedImage:
    """Render `figure`. Call it inside the block of `create_report_figure`."""
    for axes in figure.axes:
        # Fixed label positions align the panels, and save measuring every tick label.
        width_inches, height_inches = axes.get_position().size * figure.get_size_inches()
        axes.xaxis.set_label_coords(0.5, -_LABEL_OFFSET_Y_INCHES / height_inches)
        axes.yaxis.set_label_coords(-_LABEL_OFFSET_X_INCHES / width_inches, 0.5)
    return EncodedImage(_MEDIA_TYPES[image_format], render_figure(figure, image_format))


def add_legend_above(axes: Axes) -> None:
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, borderpad=0, borderaxespad=0.4)
