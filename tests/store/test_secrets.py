"""No secret reaches a file or a folder's name, and it is read again when it is needed."""

from pathlib import Path

import pytest
from helpers import cli, config, requests
from pydantic import SecretStr
from toys import Counting, CountingSettings

from worldsweep.runner.parts import Part
from worldsweep.store.conditions import condition_of
from worldsweep.store.errors import UserError
from worldsweep.store.secrets import is_secret
from worldsweep.sweep.config import concealing

SECRET = "sk-Zq81xYw0"
LICENSED = "agent=random env=gym env.id=odd_envs:OddLicensed-v0 eval.episodes=3 eval.validation_episodes=1"


@pytest.fixture(autouse=True)
def _exported(monkeypatch):
    monkeypatch.setenv("SIM_KEY", SECRET)
    monkeypatch.setenv("DEPTH_KEY", "7")
    monkeypatch.setattr(concealing, "_held", {})


def leaks(*outputs):
    places = [
        (str(path), path.read_bytes() if path.is_file() else b"") for path in Path("results").rglob("*")
    ]
    places += [("output", each.encode()) for each in outputs]
    return [
        name for name, content in places if SECRET.lower().encode() in name.lower().encode() + content.lower()
    ]


@pytest.mark.parametrize(
    "name", ["api_key", "apiKey", "API-KEY", "hf_token", "token", "db_password", "client_secret"]
)
def test_names_of_secrets(name):
    assert is_secret(name, "abc")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("key", "image"),
        ("obs_key", "rgb"),
        ("pad_token", "<pad>"),
        ("token", 3),
        ("max_tokens", 9),
        ("secret", True),
    ],
)
def test_names_of_other_settings(name, value):
    assert not is_secret(name, value)


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("+env.kwargs.api_key=${oc.env:SIM_KEY}", SECRET),
        (f"+env.kwargs.api_key={SECRET}", SECRET),
        (f"+env.kwargs={{login:{{password:{SECRET}}}}}", {"password": SECRET}),
        ("+env.kwargs.password=81818181", 81818181),
        ("+env.kwargs.arguments=[k,${oc.env:SIM_KEY}]", ["k", SECRET]),
        ("+env.kwargs.pin=${secret:SIM_KEY}", SECRET),
        ("+env.kwargs.url='https://sim/?k=${oc.env:SIM_KEY}'", f"https://sim/?k={SECRET}"),
    ],
)
def test_a_request_holds_only_a_reference_and_the_part_gets_the_secret(override, expected):
    (request,) = requests(f"{LICENSED} {override}")
    assert SECRET not in repr(request)
    assert "81818181" not in repr(request)
    assert list(Part.load("env", request.config.env).settings.kwargs.values()) == [expected]


def test_a_secret_is_no_part_of_a_condition_and_other_variables_are():
    one, other = (
        condition_of(
            config(
                f"{LICENSED} +env.kwargs.depth=${{oc.env:DEPTH_KEY}} +env.kwargs.api_key={key}"
            ).model_dump()
        )
        for key in ("${oc.env:SIM_KEY}", "another")
    )
    assert one == other
    assert one["env.kwargs"]["depth"] == "7"
    with pytest.raises(UserError, match="a sweep cannot vary it"):
        config(f"{LICENSED} +env.kwargs.api_key=third")


class PinnedSettings(CountingSettings):
    pin: SecretStr


class Pinned(Counting):
    Settings = PinnedSettings


def test_a_setting_whose_class_marks_it_must_be_a_reference():
    command = "agent=scripted env._target_=test_secrets.Pinned +env.pin="
    assert (
        Part.load("env", config(command + "${secret:SIM_KEY}").env).settings.pin.get_secret_value() == SECRET
    )
    with pytest.raises(UserError, match=r"env\.pin is a secret"):
        Part.load("env", config(f"{command}abcd").env)


@pytest.mark.long
def test_nothing_that_is_written_holds_it(monkeypatch):
    def run(command, secret=SECRET):
        monkeypatch.setenv("EXPECTED", secret)
        monkeypatch.setenv("SIM_KEY", secret)
        code, output = cli(command)
        assert not leaks(output)
        return code, output

    command = f"-m {LICENSED} env.kwargs.api_key=${{oc.env:SIM_KEY}} env.kwargs.url=x/${{env.kwargs.api_key}}"
    code, output = run(f"{command} env.kwargs.fails=false,true wandb.mode=offline")
    assert (code, "<secret> has expired" in output) == (1, True)
    assert "connected with <secret>" in "".join(log.read_text() for log in Path("results").rglob("log.txt"))
    assert run("report results/default")[0] == 0
    assert "0 run(s) to do, 1 already" in run(f"{command} env.kwargs.fails=false", "rotated")[1]
    assert run("evaluate results/default eval.seed=1")[0] == 0
    monkeypatch.delenv("SIM_KEY")
    assert "Export it as SIM_KEY" in cli("evaluate results/default eval.seed=2")[1]
    assert "<secret> is wrong" in cli(f"{LICENSED} env.kwargs.api_key=mistyped")[1]
