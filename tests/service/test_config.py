import re
from pathlib import Path

import pytest

import oddhum
from oddhum.service.config import MachineConfig, SiteConfig, load_config

PUMP = '[[machine]]\nname = "pump"\nmodel = "pump.oddhum"\n'
VALID = PUMP + 'directory = "recordings"\n'
MANUAL_PATH = Path(__file__).parents[2] / "docs" / "service.md"


def load_text(directory, text):
    (directory / "site.toml").write_text(text)
    return load_config(directory / "site.toml")


def test_paths_are_relative_to_the_site_file(tmp_path):
    config = load_text(tmp_path, VALID + 'learn = "2h"\nchannel = 1\nwindow = 2.5')
    [machine] = config.machines
    assert (machine.model, machine.directory) == (tmp_path / "pump.oddhum", tmp_path / "recordings")
    assert (machine.learn_seconds, machine.channel, machine.window_seconds) == (7200, "1", 2.5)
    assert config.state_directory == tmp_path / "site.toml.state"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "add a [[machine]] table"),
        ('[machine]\nname = "pump"', "in double brackets"),
        ("machine = [1]", "add a [[machine]] table"),
        ("name = pump", "not valid TOML: Invalid value (at line 1"),
        (PUMP, "machine 'pump': set exactly one of the keys directory, microphone, url"),
        (VALID + 'microphone = "USB"', "set exactly one"),
        (PUMP + 'directroy = "x"', "key 'directroy' is unknown; did you mean 'directory'?"),
        (PUMP + 'folder = "x"', "key 'folder' is unknown; the keys are name, model, directory"),
        (VALID + 'notify = ["x"]', "key 'notify' is unknown; move it above the first [[machine]]"),
        ('[[machine]]\ndirectory = "x"', "machine 1: key 'name' is missing; add a line name ="),
        (VALID + 'learn = "soon"', "key 'learn' is invalid: expected a duration such as 90s"),
        (VALID + "disk_cap = -1", "key 'disk_cap' is invalid: it should be greater than or equal"),
        (VALID.replace('"pump"', '".."'), "key 'name' is invalid"),
        (VALID + VALID.replace('"pump"', '"Pump"'), "two machines have the name 'Pump'"),
        (PUMP + 'directory = "."', "key 'state' is inside the directory of machine 'pump'"),
        (PUMP + 'url = "ftp://user:secret@127.0.0.1/"', "key 'url' is invalid"),
        (PUMP + 'url = "rtsp://user:secret/"', "key 'url' is invalid"),
        ('mqtt = "mqtt://user:secret@127.0.0.1"\n' + VALID, "ODDHUM_MQTT_PASSWORD"),
        ('notify = "json://user:secret@127.0.0.1"\n' + VALID, "should be a valid list"),
    ],
)
def test_error_names_key_and_remedy_but_no_credentials(tmp_path, text, expected):
    with pytest.raises(oddhum.InputError, match=re.escape(expected)) as raised:
        load_text(tmp_path, text)
    assert "secret" not in str(raised.value)


def test_unknown_notification_scheme_is_refused(site, caplog):
    site.add_machine().settings["notify"] = ["nonesuch://user:secret@127.0.0.1"]
    with pytest.raises(oddhum.InputError, match="notify: entry 1 is not an Apprise URL") as raised:
        oddhum.serve(site.write(), port=0)
    assert "secret" not in str(raised.value) + caplog.text


def test_manual_example_loads_and_every_key_is_documented(tmp_path):
    manual = MANUAL_PATH.read_text()
    example = re.search(r"```toml\n(.*?)```", manual, re.S)[1]
    assert len(load_text(tmp_path, example).machines) == 3
    for table in SiteConfig, MachineConfig:
        for name, field in table.model_fields.items():
            assert re.search(rf"[`\[]{field.alias or name}[`\]]", manual)


@pytest.mark.parametrize("arguments", [{}, {"site": "site.toml", "demo": True}])
def test_site_file_and_demo_are_exclusive(arguments):
    with pytest.raises(oddhum.InputError, match="either a site file or --demo"):
        oddhum.serve(**arguments)
