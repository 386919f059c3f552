"""Against a real mosquitto on loopback, which requires TLS and a login."""

import getpass
import json
import re
import socket
import ssl
import subprocess
from contextlib import ExitStack

import jinja2
import prerequisites
import pytest
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from oddhum.monitor.sinks.home_assistant import Topics
from oddhum.monitor.sinks.mqtt import Broker
from oddhum.support.errors import InputError

USER, PASSWORD = "watcher", "correct horse"
# The discovery topics that Home Assistant accepts.
DISCOVERY = re.compile(r"homeassistant/(sensor|binary_sensor)/[\w-]+/[\w-]+/config", re.ASCII)


class Mosquitto:
    def __init__(self, directory, wait_until):
        self.directory, self._wait_until, self.cleanup = directory, wait_until, ExitStack()
        self.program = prerequisites.find_executable("mosquitto")
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port = listener.getsockname()[1]
        self._run_program(
            *("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", "key"),
            *("-out", "certificate", "-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"),
        )
        self._run_program("mosquitto_passwd", "-c", "-b", "passwords", USER, PASSWORD)
        (directory / "config").write_text(
            f"user {getpass.getuser()}\nlistener {self.port} 127.0.0.1\ncertfile certificate\n"
            "keyfile key\npassword_file passwords\npersistence true\n"
        )
        self.url = f"mqtts://{USER}@127.0.0.1:{self.port}"
        self.env = {
            "ODDHUM_MQTT_PASSWORD": PASSWORD,
            "SSL_CERT_FILE": str(directory / "certificate"),
        }

    def _run_program(self, program, *arguments):
        command = [prerequisites.find_executable(program), *arguments]
        subprocess.run(command, cwd=self.directory, check=True, capture_output=True)

    def start(self):
        command = [self.program, "-c", "config"]
        self.process = subprocess.Popen(command, cwd=self.directory, stderr=subprocess.DEVNULL)
        self.cleanup.callback(self.stop)
        self._wait_until(self._accepts_connections)

    def _accepts_connections(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def subscribe(self, topic="#", *, session=""):
        """A list that fills with messages. The broker keeps a named session's while it is away."""
        messages, subscribed = [], []
        client = Client(CallbackAPIVersion.VERSION2, session, clean_session=not session)
        client.tls_set_context(ssl.create_default_context(cafile=self.env["SSL_CERT_FILE"]))
        client.username_pw_set(USER, PASSWORD)
        client.on_connect = lambda *_: client.subscribe(topic, qos=1)
        client.on_subscribe = lambda *_: subscribed.append(topic)
        client.on_message = lambda _, __, message: messages.append(message)
        client.connect("127.0.0.1", self.port)
        client.loop_start()
        self.cleanup.callback(client.disconnect)
        self._wait_until(lambda: subscribed)
        return messages


@pytest.fixture
def broker(tmp_path, wait_until):
    broker = Mosquitto(tmp_path, wait_until)
    with broker.cleanup:
        broker.start()
        yield broker


def get_latest_payloads(messages):
    return {message.topic: message.payload.decode() for message in list(messages)}


def get_event_types(messages):
    return [json.loads(message.payload)["event"] for message in list(messages)]


def test_discovery_templates_render_retained_alarm_state(
    broker, start_stdin_watch, model, faulty, wait_until
):
    name = "Pumpe #1/+ä"
    topics = Topics(name)
    watch = start_stdin_watch("--mqtt", broker.url, "--name", name, env=broker.env)
    watch.wait_for("connected")
    alarm = watch.feed(*[faulty] * model.alarm_rule.needed).wait_for("alarm")
    watch.terminate()
    status = broker.subscribe(topics.availability)
    wait_until(lambda: get_latest_payloads(status).get(topics.availability) == "offline")

    messages = broker.subscribe()
    wait_until(lambda: len(messages) == 8)
    assert all(message.retain for message in messages)
    retained, rendered = get_latest_payloads(messages), {}
    for topic in retained.keys() - {topics.state, topics.availability}:
        assert DISCOVERY.fullmatch(topic)
        entity = json.loads(retained[topic])
        assert entity["device"]["name"] == name
        assert retained[entity["availability_topic"]] == "offline"
        state = json.loads(retained[entity["state_topic"]])
        rendered[entity["name"]] = jinja2.Template(entity["value_template"]).render(
            value_json=state
        )
    assert rendered == {
        "Alarm": "ON",
        "Verdict": "anomaly",
        "Score": str(alarm["score"]),
        "Change": str(alarm["change_db"]),
        "Fault": "-",
        "Reason": alarm["reason"][:255],
    }
    assert PASSWORD not in f"{watch.events}{watch.stderr}{retained}"


def test_last_will_publishes_offline_after_sigkill(broker, start_stdin_watch, wait_until):
    messages = broker.subscribe("oddhum/fan/availability")
    watch = start_stdin_watch("--mqtt", broker.url, env=broker.env)
    wait_until(lambda: messages)
    watch.kill()
    wait_until(lambda: len(messages) == 2)
    assert [message.payload for message in messages] == [b"online", b"offline"]


def test_alarm_is_queued_during_broker_restart(
    broker, start_stdin_watch, model, faulty, wait_until
):
    events = broker.subscribe("oddhum/fan/events", session="control room")
    watch = start_stdin_watch("--mqtt", broker.url, env=broker.env)
    watch.wait_for("connected")
    broker.stop()
    watch.wait_for("problem", part="broker")
    watch.feed(*[faulty] * model.alarm_rule.needed).wait_for("alarm")
    broker.start()
    watch.wait_for("recovered", part="broker")

    wait_until(lambda: "alarm" in get_event_types(events))
    messages = broker.subscribe("oddhum/fan/+")
    wait_until(lambda: get_latest_payloads(messages).get("oddhum/fan/availability") == "online")
    wait_until(
        lambda: '"alarm": "anomaly"' in get_latest_payloads(messages).get("oddhum/fan/state", "")
    )
    watch.finish()
    wait_until(lambda: "stop" in get_event_types(events))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"ODDHUM_MQTT_PASSWORD": "wrong secret"}, "refused the login"),
        ({"SSL_CERT_FILE": ""}, "certificate verify failed"),
    ],
)
def test_scoring_continues_after_failed_connection(
    broker, start_stdin_watch, healthy, change, cause
):
    watch = start_stdin_watch("--mqtt", broker.url, env=broker.env | change)
    assert cause in watch.wait_for("problem", part="broker")["message"]
    watch.feed(healthy).finish()
    assert "healthy" in [event["verdict"] for event in watch.events.select("window")]
    assert not watch.events.select("connected")
    assert "secret" not in f"{watch.events}{watch.stderr}"


def test_broker_url_defaults():
    assert Broker.parse("localhost") == Broker("localhost", 1883, False, None)
    assert Broker.parse("mqtts://a%40b@[::1]/") == Broker("::1", 8883, True, "a@b")


@pytest.mark.parametrize(
    "url",
    [
        "mqtt://me:secret@host",
        "mqtt://me:1/secret@host",
        "secret://host",
        "host:secret",
        "a..b",
        "",
    ],
)
def test_invalid_url_error_omits_url(url):
    with pytest.raises(InputError, match="ODDHUM_MQTT_PASSWORD") as error:
        Broker.parse(url)
    assert "secret" not in str(error.value)


def test_distinct_names_get_distinct_valid_topics():
    names = ["a b", "a_b", "a/b", "a+b", "#", "泵", "风机", "\udcff", "x" * 999, "x" * 1000]
    roots = {Topics(name).root for name in names}
    assert len(roots) == len(names)
    assert all(re.fullmatch(r"oddhum/[\w-]{1,80}", root, re.ASCII) for root in roots)
