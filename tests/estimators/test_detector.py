import numpy as np
import pandas as pd
import pytest
from helpers import SAMPLE_RATE, simulate_clips
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import estimator_checks_generator

from oddhum import InputError
from oddhum.estimators import SoundDetector


def test_signs_follow_scikit_learn(healthy_clip):
    detector = SoundDetector().fit(np.array(simulate_clips(20, seed=0)))
    new = np.array([healthy_clip, *simulate_clips(1, seed=1, fault="unbalance"), 0 * healthy_clip])
    assert detector.predict(new).tolist() == [1, -1, -1]
    healthy, faulty, silent = detector.score_samples(new)
    assert healthy > detector.offset_ > faulty > silent
    assert healthy == pytest.approx(
        -detector.model_.score(healthy_clip, sample_rate=SAMPLE_RATE)[0].score
    )


@pytest.mark.parametrize("labels", [[0] * 9 + [1], [False] * 9 + [True], ["ok"] * 9 + ["bad"]])
def test_ambiguous_labels_error(labels):
    with pytest.raises(InputError, match="-1 for faulty"):
        SoundDetector().fit(np.array(simulate_clips(10, seed=0, seconds=1)), labels)


@pytest.mark.parametrize(
    "convert",
    [np.int16, np.int32, np.float64, np.ndarray.tolist, lambda pcm: pcm / 32_768],
    ids=["int16", "int32", "float", "list", "normalized"],
)
def test_integer_lists_score_like_the_training_type(convert):
    pcm = np.int16(np.array(simulate_clips(23, seed=0, seconds=1)) * 32_768)
    detector = SoundDetector().fit(convert(pcm[:20]))
    expected = detector.score_samples(convert(pcm[20:]))
    np.testing.assert_allclose(detector.score_samples(pcm[20:].tolist()), expected, atol=1e-4)
    assert detector.predict(pcm[20:].tolist()).tolist() == [1, 1, 1]


def test_grid_search_over_pipeline():
    clips = np.array(simulate_clips(30, seed=0) + simulate_clips(6, seed=1, fault="unbalance"))
    pipeline = make_pipeline(FunctionTransformer(np.negative), SoundDetector())
    search = GridSearchCV(
        pipeline, {"sounddetector__window": [2, 4]}, scoring="roc_auc", cv=StratifiedKFold(2)
    )
    assert search.fit(clips, [1] * 30 + [-1] * 6).best_score_ > 0.95


def test_applicable_estimator_checks():
    """The other checks fit on rows too short to be clips, or on class labels."""
    passed = set()
    for estimator, check in estimator_checks_generator(SoundDetector()):
        try:
            check(estimator)
        except (ValueError, AssertionError) as error:
            messages = f"{error} {error.__cause__} {error.__context__}"
            if "must last from" not in messages and "y must be 1" not in messages:
                raise
        else:
            passed.add(check.func.__name__)
    assert {"check_estimators_unfitted", "check_get_params_invariance", "check_set_params"} < passed


def test_rows_convert_to_data_frame(model, healthy_directory):
    frame = pd.DataFrame(model.score(healthy_directory))
    assert list(frame)[:7] == ["file", "start", "end", "score", "p_value", "verdict", "reason"]
    assert (frame.verdict == "healthy").sum() >= 36
    assert frame.score.dtype == float
