"""The shared plotting style."""

import io
import os
import subprocess
import sys

import matplotlib
import numpy as np
import pytest
from matplotlib.image import imread

from oddhum.features.mel import get_mel_filterbank, log_mel
from oddhum.features.views import ViewAnalyzer
from oddhum.plotting.style import (
    create_figure,
    draw_spectrogram,
    render_figure,
    set_frequency_ticks,
)


def test_tone_is_drawn_at_its_tick():
    levels = log_mel(np.sin(2 * np.pi * 2000 * np.arange(16_000) / 16_000), sample_rate=16_000)
    with create_figure(4, 3) as figure:
        axes = figure.subplots()
        centers_hz = get_mel_filterbank().centers_hz
        draw_spectrogram(axes, levels, centers_hz=centers_hz, seconds=1, range_db=(-40, 20))
        ticks = {label.get_text(): label.get_position()[1] for label in axes.get_yticklabels()}
    assert ticks["2000"] == pytest.approx(levels.mean(axis=1).argmax(), abs=0.5)


@pytest.mark.parametrize("sample_rate", [50, 200, 1_000, 16_000, 48_000, 384_000])
def test_frequency_ticks_match_band_centers(sample_rate):
    centers_hz = ViewAnalyzer(sample_rate, 10).steady_filterbank.centers_hz
    with create_figure(4, 3) as figure:
        axis = figure.subplots().xaxis
        set_frequency_ticks(axis, centers_hz)
        labels_hz = [float(label.get_text()) for label in axis.get_ticklabels()]
    assert len(labels_hz) >= 4
    np.testing.assert_allclose(centers_hz[axis.get_ticklocs().round().astype(int)], labels_hz, 0.15)


@pytest.mark.filterwarnings("error")
def test_any_text_renders_and_rc_params_are_restored():
    font_size = matplotlib.rcParams["font.size"]
    with create_figure(2, 1) as figure:
        figure.suptitle(r"$\oops$ ポンプ पंप")
        assert imread(io.BytesIO(render_figure(figure))).std() > 0
    assert matplotlib.rcParams["font.size"] == font_size


def test_figures_need_neither_pyplot_nor_home_directory(tmp_path):
    (home := tmp_path / "a file").touch()
    environment = {
        name: value for name, value in os.environ.items() if name[:3] not in ("XDG", "MPL")
    }
    script = (
        "import sys; from oddhum.plotting.style import create_figure, render_figure\n"
        "with create_figure(1, 1) as figure:\n"
        "    print(render_figure(figure)[1:4], 'matplotlib.pyplot' in sys.modules)"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", script], env=environment | {"HOME": home}
    )
    assert output.strip() == b"b'PNG' False"
