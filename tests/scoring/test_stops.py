import numpy as np
import pytest
import soxr
from experiments import invoke_cli
from helpers import CLIP_SECONDS, SAMPLE_RATE, simulate_clips, write_clips
from prerequisites import get_dataset_path
from scipy import signal

import oddhum
from oddhum.audio.simulation import add_transient
from oddhum.audio.sources import find_sources
from oddhum.scoring.assessment import assess_recordings

CLIP_SIZE = CLIP_SECONDS * SAMPLE_RATE
MACHINE_RMS = 0.025


def simulate_room(count, *, seed, room_db):
    noise = signal.lfilter(
        [1], [1, -0.98], np.random.default_rng(seed).normal(size=(count, CLIP_SIZE))
    )
    return list(noise / noise.std() * MACHINE_RMS * 10 ** (room_db / 20))


def mix_with_room(clips, *, seed, room_db, gain=1.0):
    rooms = simulate_room(len(clips), seed=seed, room_db=room_db)
    return [gain * clip + room for clip, room in zip(clips, rooms, strict=True)]


def simulate_speed(count, *, seed, speed):
    clips = simulate_clips(count, seed=seed)
    return [speed**3 * soxr.resample(clip, speed, 1)[:CLIP_SIZE] for clip in clips]


def get_verdicts(model, clips):
    return [row.verdict for row in model.score(clips, sample_rate=SAMPLE_RATE)]


def assess_audio(model, audio):
    extracted = model.extract_sources(find_sources(audio, SAMPLE_RATE))
    return assess_recordings(model.score_windows(extracted), model.alarm_rule)


@pytest.fixture(scope="module", params=[-10, -50])
def room_db(request):
    return request.param


@pytest.fixture(scope="module")
def stopping_model(room_db):
    running = mix_with_room(simulate_clips(30, seed=0), seed=0, room_db=room_db)
    return oddhum.fit(running + simulate_room(20, seed=1, room_db=room_db), sample_rate=SAMPLE_RATE)


def test_fit_separates_stopped_windows(stopping_model):
    assert len(stopping_model.stopped_set) == 20


def test_stop_with_ramps_and_a_bang_exits_0(stopping_model, room_db, tmp_path):
    machine = np.concatenate(simulate_clips(20, seed=2))
    gains = (
        np.interp(np.arange(len(machine)) / CLIP_SIZE, [4.3, 6.8, 12.5, 15.2], [1, 0, 0, 1]) ** 2
    )
    samples = gains * machine + np.concatenate(simulate_room(20, seed=3, room_db=room_db))
    rng = np.random.default_rng(0)
    samples = add_transient(
        samples, rng, sample_rate=SAMPLE_RATE, at_seconds=37, seconds=2, above_db=3
    )
    assert get_verdicts(stopping_model, samples)[7:12] == ["stopped"] * 5
    stopping_model.save(tmp_path / "fan.oddhum")
    invoke_cli("score", tmp_path / "fan.oddhum", write_clips(tmp_path / "day", [samples]))


def test_dead_microphone_is_not_a_stop(stopping_model):
    converter_noise = np.random.default_rng(0).normal(0, 0.5 / 2**15, CLIP_SIZE).round(6)
    assert get_verdicts(stopping_model, [converter_noise, np.zeros(CLIP_SIZE)]) == ["silent"] * 2


@pytest.mark.parametrize("gain_db", [-12, 15])
def test_quieter_or_louder_fault_is_not_a_stop(stopping_model, room_db, gain_db):
    clips = simulate_clips(12, seed=4, fault="whine")
    clips = mix_with_room(clips, seed=4, room_db=room_db, gain=10 ** (gain_db / 20))
    assessment = assess_audio(stopping_model, clips)
    assert assessment.stopped_seconds <= CLIP_SECONDS
    assert assessment.alarms[-1].severity == "critical"


@pytest.mark.parametrize("stop_db", [-10, -50])
def test_unlearned_stop_alarms_until_update_teaches_it(model, stop_db):
    stop = simulate_room(12, seed=5, room_db=stop_db)
    alarm = assess_audio(model, stop).alarms[-1]
    assert alarm.severity == "critical"
    assert "oddhum update" in alarm.cause.reason
    updated = model.update(simulate_room(8, seed=6, room_db=stop_db), sample_rate=SAMPLE_RATE)
    assert set(get_verdicts(updated, stop)) == {"stopped"}


@pytest.mark.parametrize("speed", [0.5, 0.7])
def test_slow_speed_is_not_a_stop(speed):
    clips = simulate_clips(20, seed=0) + simulate_speed(20, seed=1, speed=speed)
    model = oddhum.fit(mix_with_room(clips, seed=0, room_db=-40), sample_rate=SAMPLE_RATE)
    assert not len(model.stopped_set)


def test_loud_interference_does_not_make_the_machine_a_stop():
    rng, clips = np.random.default_rng(0), simulate_clips(50, seed=0)
    for clip in clips[:10]:
        resonator = signal.iirpeak(rng.uniform(200, 6000), 4, SAMPLE_RATE)
        noise = signal.lfilter(*resonator, rng.standard_normal(CLIP_SIZE))
        clip += 6 * MACHINE_RMS * noise / noise.std()
    assert not len(oddhum.fit(clips, sample_rate=SAMPLE_RATE).stopped_set)


def test_rare_loud_noise_does_not_make_the_machine_a_stop():
    clips = simulate_clips(50, seed=0) + mix_with_room(
        simulate_clips(10, seed=1), seed=0, room_db=15
    )
    assert not len(oddhum.fit(clips, sample_rate=SAMPLE_RATE).stopped_set)


def test_speed_between_learned_speeds_is_not_an_anomaly():
    def simulate_in_room(count, seed, speed):
        return mix_with_room(simulate_speed(count, seed=seed, speed=speed), seed=seed, room_db=-40)

    clips = [*simulate_in_room(20, seed, speed) for seed, speed in enumerate([0.7, 0.85, 1])]
    model = oddhum.fit(clips, sample_rate=SAMPLE_RATE)
    intermediate = simulate_in_room(8, 3, 0.775)
    assert set(get_verdicts(model, intermediate)) == {"unfamiliar"}
    assert set(get_verdicts(model, simulate_in_room(8, 4, 0.55))) == {"anomaly"}
    resonator = signal.iirpeak(3000, 4, SAMPLE_RATE)
    faulty = [clip + 9 * signal.lfilter(*resonator, clip) for clip in intermediate]
    assert set(get_verdicts(model, faulty)) == {"anomaly"}


@pytest.mark.parametrize(("training_day", "test_day"), [("0329", "0330"), ("0330", "0329")])
def test_cycling_compressor_raises_no_alarm_on_another_day(training_day, test_day):
    directory = get_dataset_path("cycling-compressor")
    assessment = assess_audio(oddhum.fit(directory / training_day), directory / test_day)
    stopped_files = {row.file for row in assessment.rows if row.verdict == "stopped"}
    assert stopped_files == set(map(str, (directory / test_day / "off").iterdir()))
    assert not assessment.alarms
