"""Low rates, snapshots, arbitrary units and several axes, on simulated vibration."""

import numpy as np
import pytest

import oddhum


def simulate_axes(count, seed, sample_rate=200, sample_count=200, unbalance=0.0):
    """Return (sample_count, 3) arrays in g, with gravity on the last axis."""
    rng, times = np.random.default_rng(seed), np.arange(sample_count) / sample_rate
    clips = rng.normal(0, 0.01, (count, sample_count, 3)) + np.array([0, 0, 1])
    clips[:, :, 1] += unbalance * np.sin(2 * np.pi * (0.125 * sample_rate * times + rng.random()))
    return list(clips)


@pytest.mark.parametrize(
    ("sample_rate", "sample_count"),
    [(50, 128), (200, 200), (1000, 129), (25_600, 2560), (48_000, 128)],
)
def test_unbalance_is_found_on_its_axis(sample_rate, sample_count):
    model = oddhum.fit(
        simulate_axes(40, 0, sample_rate, sample_count), sample_rate=sample_rate, channel="all"
    )
    healthy = model.score(simulate_axes(40, 1, sample_rate, sample_count), sample_rate=sample_rate)
    assert sum(row.verdict.is_flagged for row in healthy) <= 2
    for row in model.score(
        simulate_axes(5, 2, sample_rate, sample_count, 0.2), sample_rate=sample_rate
    ):
        assert row.verdict == "anomaly"
        assert row.reason.split(";")[0].endswith("on channel 1")


@pytest.mark.parametrize("scale", [1e-6, 9.81, 16_384])
def test_scores_do_not_depend_on_units(scale):
    def score(scale):
        train, test = simulate_axes(30, 0), simulate_axes(5, 1, unbalance=0.02)
        model = oddhum.fit([scale * clip for clip in train], sample_rate=200, channel="all")
        return [row.score for row in model.score([scale * clip for clip in test], sample_rate=200)]

    assert score(scale) == pytest.approx(score(1), rel=0.01)


def write_tables(directory, clips, order=(0, 1, 2)):
    directory.mkdir()
    header = ",".join("xyz"[axis] for axis in order)
    for index, clip in enumerate(clips):
        np.savetxt(
            directory / f"{index}.csv", clip[:, order], "%.6f", ",", header=header, comments=""
        )
    return directory


def test_model_stores_rate_columns_and_shaft_speed(tmp_path):
    healthy = write_tables(tmp_path / "healthy", simulate_axes(20, 0, sample_count=2000))
    oddhum.fit(healthy, sample_rate=200, channel="all", shaft_rpm=1500).save(tmp_path / "model")
    faulty = simulate_axes(1, 1, sample_count=2000, unbalance=0.1)
    [row] = oddhum.load(tmp_path / "model").score(write_tables(tmp_path / "new", faulty, (1, 2, 0)))
    assert "at 1× shaft speed" in row.reason
    assert all(part.endswith("on channel y") for part in row.reason.split(";"))
