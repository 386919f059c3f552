"""Notifications, MQTT and Prometheus, against local servers."""

import getpass
import json
import re
import socket
import subprocess

import prerequisites
import pytest
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion
from prometheus_client.parser import text_string_to_metric_families


@pytest.fixture
def broker_port(tmp_path, wait_until):
    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    path = tmp_path / "mosquitto.conf"
    path.write_text(f"user {getpass.getuser()}\nlistener {port} 127.0.0.1\nallow_anonymous true\n")
    command = [prerequisites.find_executable("mosquitto"), "-c", path]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(is_listening)
            yield port
        finally:
            process.terminate()


def test_notification_is_retried_across_a_restart_and_sent_once(
    site, faulty_clips, webhook, wait_until
):
    site.add_machine().add_recordings(faulty_clips)
    site.settings = {"notify": [webhook.url], "base_url": "https://oddhum.example/"}
    webhook.status = 500
    with site.serve() as client:
        wait_until(lambda: len(webhook.rejected) >= 2)
        machine = client.get_machine()
    webhook.status = 200
    with site.serve():
        [message] = wait_until(lambda: webhook.accepted)
    assert (message["title"], message["type"]) == ("pump: anomaly (critical)", "failure")
    assert machine["detail"] in message["message"]
    assert message["message"].endswith(f"https://oddhum.example/alarms/{machine['alarm_id']}")


def test_mute_holds_a_notification_until_it_is_undone(site, faulty_clips, webhook, wait_until):
    site.add_machine().add_machine("fan").settings["notify"] = [webhook.url]
    with site.serve() as client:
        client.post("/machines/pump/mute", data={"hours": 1})
        site.add_recordings(faulty_clips)
        wait_until(lambda: client.get_machine()["alarm"])
        site.add_recordings(faulty_clips, 1)
        assert wait_until(lambda: webhook.accepted)[0]["title"].startswith("fan")
        client.post(re.search(r"/actions/\d+/undo", client.get("/log").text)[0])
        wait_until(lambda: len(webhook.accepted) == 2)
    assert webhook.accepted[1]["title"].startswith("pump")


def test_two_servers_share_one_broker_and_one_scraper(
    create_site, broker_port, faulty_clips, healthy_clip, wait_until
):
    east, west = create_site("east").add_machine(), create_site("west").add_machine("fan")
    west.add_machine("press")
    east.add_recordings(faulty_clips)
    for machine_index in 0, 1:
        west.add_recordings([healthy_clip], machine_index)
    east.settings["mqtt"] = west.settings["mqtt"] = f"mqtt://127.0.0.1:{broker_port}"
    payloads, subscriber = {}, Client(CallbackAPIVersion.VERSION2)
    subscriber.on_message = lambda _, __, item: payloads.update({item.topic: item.payload})
    subscriber.connect("127.0.0.1", broker_port)
    subscriber.subscribe("oddhum/#")
    subscriber.loop_start()

    def get_state(name):
        return json.loads(payloads.get(f"oddhum/{name}/state", "{}"))

    with east.serve() as east_client, west.serve() as west_client:
        wait_until(lambda: get_state("pump").get("alarm") == "anomaly")
        wait_until(lambda: get_state("fan").get("verdict") and get_state("press").get("verdict"))
        assert payloads["oddhum/press/availability"] == b"online"
        wait_until(lambda: west_client.get_windows("fan") and west_client.get_windows("press"))
        wait_until(lambda: east_client.get_machine()["alarm"])
        series = {
            (sample.name, *sample.labels.values())
            for client in (east_client, west_client)
            for family in text_string_to_metric_families(client.get("/metrics").text)
            for sample in family.samples
            if sample.name in ("oddhum_alarm", "oddhum_state") and sample.value
        }
    assert series == {
        ("oddhum_alarm", "anomaly", "pump"),
        ("oddhum_state", "pump", "critical"),
        ("oddhum_state", "fan", "healthy"),
        ("oddhum_state", "press", "healthy"),
    }
    wait_until(lambda: payloads["oddhum/press/availability"] == b"offline")
    subscriber.disconnect()
    subscriber.loop_stop()
