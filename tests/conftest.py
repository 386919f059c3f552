"""Simulated sound and a model of it, shared by the tests of every layer."""

import signal

import numpy as np
import pytest
from helpers import SAMPLE_RATE, simulate_clips, write_clips

import oddhum

# A shell starts background jobs with SIGINT ignored, which child processes would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def healthy_directory(tmp_path_factory):
    """Forty healthy clips of the simulated fan."""
    return write_clips(tmp_path_factory.mktemp("fan"), simulate_clips(40, seed=0))


@pytest.fixture(scope="session")
def model(healthy_directory):
    return oddhum.fit(healthy_directory)


@pytest.fixture(scope="session")
def model_path(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "fan.oddhum"
    model.save(path)
    return path


@pytest.fixture(scope="session")
def healthy_clip(model):
    """A new healthy clip with a middling score."""
    candidates = simulate_clips(9, seed=1)
    scores = [row.score for row in model.score(candidates, sample_rate=SAMPLE_RATE)]
    clip = candidates[np.argsort(scores)[3]]
    clip.flags.writeable = False
    return clip
