import base64
import functools
import json
from urllib.parse import quote, quote_plus

import pytest
from pydantic import TypeAdapter, ValidationError

from sayso.base.masking import Mask
from sayso.base.scrubbing import Scrubber
from sayso.gate import attempts
from sayso.tools.credentials import scrubber_for

SECRET = 'pä/ss "word"+?>~12'
SCRUBBER = Scrubber.of_environment({"CRM_TOKEN": SECRET})


@pytest.mark.parametrize(
    "form",
    [
        SECRET,
        json.dumps(SECRET)[1:-1],
        json.dumps(SECRET, ensure_ascii=False)[1:-1],
        quote(SECRET, safe=""),
        quote_plus(SECRET),
        base64.b64encode(SECRET.encode()).decode(),
        base64.urlsafe_b64encode(SECRET.encode()).decode(),
    ],
)
def test_a_secret_goes_in_each_usual_encoding(form):
    assert SCRUBBER.text(f"a {form} b {form}") == "a [secret CRM_TOKEN] b [secret CRM_TOKEN]"


@pytest.mark.parametrize("user", ["a", "ab", "abc"])
def test_a_secret_goes_from_the_middle_of_base64(user):
    encoded = base64.b64encode(f"{user}:{SECRET}!".encode()).decode()
    assert "[secret CRM_TOKEN]" in SCRUBBER.text(encoded)


def test_data_is_scrubbed_in_keys_and_values_and_is_not_changed():
    data = {SECRET: [{"a": f"x{SECRET}"}, 1, None, True]}
    assert SCRUBBER.data(data) == {"[secret CRM_TOKEN]": [{"a": "x[secret CRM_TOKEN]"}, 1, None, True]}
    assert SECRET in data
    assert Scrubber([("PIN", "12345678")]).data([12345678]) == ["[secret PIN]"]


@pytest.mark.parametrize(
    "name", ["GITHUB_TOKEN", "PGPASSWORD", "AWS_SECRET_ACCESS_KEY", "apikey", "DB_PASS", "ALERT_WEBHOOK_URL"]
)
def test_names_that_look_secret_are_covered(name):
    assert Scrubber.of_environment({name: "long-enough"}).text("long-enough") == f"[secret {name}]"


@pytest.mark.parametrize(
    "name", ["PWD", "PATH", "KEYBOARD", "SSH_AUTH_SOCK", "TOKEN_FILE", "GIT_AUTHOR_NAME"]
)
def test_ordinary_variables_are_left_alone(name):
    assert Scrubber.of_environment({name: "long-enough"}).text("long-enough") == "long-enough"


def test_short_values_and_ordinary_words_do_not_ruin_text():
    scrubber = Scrubber.of_environment({"USE_KEY": "true", "DB": "postgres://postgres:postgres@db/app"})
    assert scrubber.text("true, postgres is up") == "true, postgres is up"
    assert scrubber.text("postgres://postgres:postgres@db/app") == "postgres://[secret DB]@db/app"


def test_a_password_in_a_url_goes_on_its_own_too():
    scrubber = Scrubber.of_environment({"A": "redis://:p%40ssword1@cache", "B": "x://db?password=password2"})
    assert scrubber.text("p@ssword1 p%40ssword1 password2") == "[secret A] [secret A] [secret B]"


@pytest.mark.parametrize("value", ["Bearer abc.123-xyz", '{"Authorization": "Basic abc.123-xyz"}'])
def test_a_token_in_a_whole_header_goes_on_its_own_too(value):
    assert Scrubber.of_environment({"H": value}, also=["H"]).text("no abc.123-xyz") == "no [secret H]"


@pytest.mark.parametrize(
    "line", ["Connecting to the CRM with {}", "{} is the token for the CRM at this site"]
)
def test_a_secret_that_a_validation_error_cut_short_still_goes(line):
    token = "tok_0123456789abcdefghijklmnopqr"
    with pytest.raises(ValidationError) as raised:
        TypeAdapter(int).validate_python(line.format(token))
    assert "input_value=[secret CRM], " in Scrubber([("CRM", token)]).text(str(raised.value))
    assert SCRUBBER.text(str(raised.value)) == str(raised.value)


def test_a_secret_that_begins_with_another_goes_whole():
    scrubber = Scrubber([("SHORT", "abcdefgh"), ("LONG", "abcdefgh-ijk")])
    assert scrubber.text("abcdefgh-ijk abcdefgh") == "[secret LONG] [secret SHORT]"


def test_a_private_key_goes_line_by_line():
    assert Scrubber([("PEM", f"BEGIN\n{'Ab1' * 20}\nEND")]).text("Ab1" * 20) == "[secret PEM]"


def test_whatever_the_configuration_hands_out_is_covered(settings_for):
    toml = """
        slack_post = { channels = ["C0NEWS"], token_env = "A" }
        email = { host = "mail", sender = "a@example.com", username_env = "U", password_env = "B" }
        mcp.one = { command = ["one"], env = ["C"] }
        mcp.two = { url = "https://example.com", headers = { X = "${D}" } }
        [http.three]
        description = "Three."
        method = "GET"
        scope = "read"
        url = "https://example.com"
        headers = { X = "Bearer ${E}" }
    """
    environ = {name: f"value-of-{name}" for name in "ABCDEU"}
    scrubbed = scrubber_for(settings_for(toml, **environ)).data(list(environ.values()))
    assert scrubbed == [*(f"[secret {name}]" for name in "ABCDE"), "value-of-U"]


def test_a_result_that_takes_too_long_to_scrub_is_dropped_as_too_large(monkeypatch):
    monkeypatch.setattr(attempts, "MAX_SCRUB_SECONDS", 0.01)
    endless = functools.reduce(lambda part, _: [part, part], range(60), "text")
    scrubber, context = Scrubber([("KEY", "a-secret-value")]), attempts.context_of("run", "U0CAT", "call")
    attempt = attempts.Attempt(lambda *_: endless, {}, context, scrubber, Mask(), writes=True)
    assert attempt.outcome(120).code == "result_too_large"
