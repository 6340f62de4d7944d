import smtplib

import pytest

from sayso import Context, ToolError
from sayso.config import ConfigError
from sayso.schemas.arguments import InvalidArguments
from sayso_testing.smtp import smtp_server
from sayso_testing.tls import self_signed

LETTER = {"to": "ann@example.com", "subject": "Hello", "body": "Hi"}
LOGIN = 'username_env = "MAIL_USER"\npassword_env = "MAIL_PASSWORD"\n'


@pytest.fixture
def mailbox():
    with smtp_server() as mailbox:
        yield mailbox


@pytest.fixture
def send_email(load, mailbox):
    return load(mailbox.toml()).tools()["send_email"]


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    return self_signed(tmp_path_factory.mktemp("tls"))


@pytest.mark.parametrize(
    "subject", ["Hello", "", "Grüße 🎉 " * 20 + "!", "=?utf-8?q?x=0ABcc:_b@example.com?="]
)
def test_what_was_approved_is_what_arrives(send_email, mailbox, call, subject):
    body = "Grüße\n.\nBcc: bob@example.com\n" + "long " * 400 + "\n"
    call(send_email, to="ann@example.com", subject=subject, body=body)
    [message] = mailbox.messages
    assert mailbox.recipients == [["ann@example.com"]]
    assert (message["From"], message["Subject"], message["Bcc"]) == (
        "Sayso <sayso@example.com>",
        subject,
        None,
    )
    assert message.get_content().replace("\r\n", "\n") == body


def test_the_message_id_comes_from_the_idempotency_key(send_email, mailbox):
    results = [send_email.invoke(LETTER, Context("run", "U0ANN", key)) for key in ("one", "one", "two")]
    first, again, other = ids = [message["Message-ID"] for message in mailbox.messages]
    assert first == again != other
    assert [result["message_id"] for result in results] == ids


@pytest.mark.parametrize(
    "change",
    [
        {"subject": "Hi\r\nBcc: bob@example.com"},
        {"subject": "Hi\n"},
        {"subject": "Hi\u2028Bcc: bob@example.com"},
        {"to": "ann@example.com\n"},
        {"to": "bob@example.org, ann@example.com"},
        {"to": "bob%example.org@example.com"},
        {"to": "ann@example.com <bob@example.org>"},
    ],
)
def test_a_second_header_or_address_is_refused_before_anyone_is_asked(send_email, call, change):
    with pytest.raises(InvalidArguments):
        call(send_email, **LETTER | change)


@pytest.mark.parametrize("fault", ["refuse_recipient", "refuse_message"])
def test_a_refusal_is_a_certain_failure(send_email, mailbox, call, fault):
    mailbox.fault = fault
    with pytest.raises(ToolError, match="refused the email: 55"):
        call(send_email, **LETTER)


def test_a_hang_up_after_the_message_leaves_the_outcome_open(send_email, mailbox, call):
    mailbox.fault = "hang_up_after_accepting"
    with pytest.raises(smtplib.SMTPServerDisconnected):
        call(send_email, **LETTER)
    assert len(mailbox.messages) == 1


def test_a_server_that_is_down_is_a_certain_failure(load, mailbox, call, refusing_port):
    mailbox.port = refusing_port
    with pytest.raises(ToolError, match="not sent"):
        call(load(mailbox.toml()).tools()["send_email"], **LETTER)


def test_a_server_without_tls_gets_nothing_when_tls_is_wanted(load, mailbox, call):
    with pytest.raises(ToolError, match="STARTTLS"):
        call(load(mailbox.toml("starttls")).tools()["send_email"], **LETTER)


@pytest.mark.filterwarnings("ignore:Requiring AUTH", "ignore:Session.login_data")
@pytest.mark.parametrize("security", ["starttls", "tls"])
def test_mail_needs_a_trusted_certificate_and_the_right_login(load, call, certificate, monkeypatch, security):
    path, context = certificate
    with smtp_server(**{security: context}, login=("sayso", "right")) as mailbox:

        def send(password):
            registry = load(mailbox.toml(security) + LOGIN, MAIL_USER="sayso", MAIL_PASSWORD=password)
            call(registry.tools()["send_email"], **LETTER)

        with pytest.raises(ToolError, match="CERTIFICATE_VERIFY_FAILED"):
            send("right")
        monkeypatch.setenv("SSL_CERT_FILE", str(path))
        with pytest.raises(ToolError, match="535"):
            send("wrong")
        send("right")
    assert len(mailbox.messages) == 1


@pytest.mark.parametrize(
    ("lines", "advice"),
    [
        ('sender = "Support"', "sender is one address"),
        ('sender = "a@example.com"\nusername_env = "MAIL_USER"', "both username_env and password_env"),
        (f'sender = "a@example.com"\nsecurity = "none"\n{LOGIN}', "unprotected"),
        (f'sender = "a@example.com"\n{LOGIN}', "MAIL_USER is not set"),
    ],
)
def test_settings_that_cannot_work_stop_the_start(load, lines, advice):
    with pytest.raises(ConfigError, match=advice):
        load(f'[email]\nhost = "smtp.example.com"\n{lines}\n')
