import socket
import time
from urllib.request import ProxyHandler, build_opener

import pytest
from helpers import CLIP_SECONDS, SAMPLE_RATE
from prometheus_client.parser import text_string_to_metric_families

from oddhum.monitor.sinks.prometheus import create_registry, serve_metrics
from oddhum.support.errors import InputError

NAME = 'pump "1"\\{a=b}'


def scrape_metrics(url):
    with build_opener(ProxyHandler({})).open(url, timeout=60) as reply:
        families = text_string_to_metric_families(reply.read().decode())
    samples = [sample for family in families for sample in family.samples]
    assert {sample.labels.pop("name") for sample in samples} == {NAME}
    return {" ".join([sample.name, *sample.labels.values()]): sample.value for sample in samples}


def test_metrics_reflect_monitor_state(start_stdin_watch, model, healthy, faulty):
    watch = start_stdin_watch("--prometheus", 0, "--name", NAME)
    url = watch.wait_for("serving")["url"]
    assert url.startswith("http://127.0.0.1:")
    before = scrape_metrics(url)
    assert before["oddhum_alarm anomaly"] == before["oddhum_windows_total healthy"] == 0
    assert "oddhum_score" not in before

    needed = model.alarm_rule.needed
    alarm = watch.feed(healthy, *[faulty] * needed).wait_for("alarm")
    metrics = scrape_metrics(url)
    assert metrics["oddhum_alarm anomaly"] == metrics["oddhum_alarms_total"] == 1
    assert metrics["oddhum_alarm silent"] == 0
    assert metrics["oddhum_windows_total healthy"] == 1
    assert metrics["oddhum_windows_total anomaly"] == needed
    assert metrics["oddhum_score"] == alarm["score"]
    assert metrics["oddhum_change_db"] == alarm["change_db"]
    assert metrics["oddhum_running_seconds_total"] == (1 + needed) * CLIP_SECONDS
    assert metrics["oddhum_stopped_seconds_total"] == 0
    assert metrics["oddhum_threshold anomaly"] == model.calibration.threshold
    assert metrics["oddhum_last_window_timestamp_seconds"] == pytest.approx(time.time(), abs=600)
    watch.terminate()


def test_labeled_fault_is_named_in_events_and_metrics(
    replay, event_bus, model, model_copy_path, healthy_windows, healthy, faulty
):
    clips = [window + (faulty - healthy) for window in healthy_windows[:5]]
    model.label(clips, fault=NAME, sample_rate=SAMPLE_RATE).save(model_copy_path)
    events = replay(*[faulty] * model.alarm_rule.needed)
    assert events.select("alarm")[0]["fault"] == events.select("window")[0]["fault"] == NAME
    labels = {"name": "fan", "fault": NAME}
    assert create_registry([event_bus]).get_sample_value("oddhum_fault", labels) == 1


def test_invalid_or_busy_port_error(event_bus):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for address in str(listener.getsockname()[1]), "metrics", "70000":
            with pytest.raises(InputError, match=address), serve_metrics(address, event_bus):
                pass
