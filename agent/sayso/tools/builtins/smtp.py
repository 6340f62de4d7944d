"""`[email]`: one plain-text message to one address, over SMTP."""

import contextlib
import smtplib
import ssl
from email import policy
from email.header import Header
from email.message import EmailMessage
from email.utils import formatdate, parseaddr
from typing import Annotated

from pydantic import Field

from sayso import Context, ToolError, tool
from sayso.base.canonical import digest
from sayso.config import ConfigError, Settings
from sayso.config.tool_sections import Email
from sayso.tools.definition import Tool
from sayso.tools.python.functions import as_tool

# One bare address, with none of the old routing signs (% and !), so that a rule about
# the end of `to` is a rule about where the message goes.
_Address = Annotated[str, Field(pattern=Email.ADDRESS, max_length=254, description="One address")]
_OneLine = Annotated[str, Field(pattern=r"^[^\x00-\x1f\x7f-\x9f\u2028\u2029]*$", max_length=500)]
_POLICY = policy.SMTP.clone(cte_type="7bit", refold_source="none")
_ACCEPTED = (250, 251)


def email_tool(declared: Email, settings: Settings) -> Tool:
    login = _credentials(declared, settings)
    sender, domain = parseaddr(declared.sender)[1], _domain(declared)
    timeout = settings.config.limits.tool_timeout

    @tool(scope="write")
    def send_email(to: _Address, subject: _OneLine, body: str, ctx: Context) -> dict[str, str]:
        """Send one plain-text email to one address."""
        message_id = f"<{digest(ctx.idempotency_key)[:32]}@{domain}>"
        message = _compose(declared.sender, to, subject, body, message_id)
        try:
            with contextlib.ExitStack() as cleanup:
                smtp = _connect(declared, timeout)
                cleanup.callback(_hang_up, smtp)
                _log_in(smtp, declared, login)
                _expect_acceptance(*smtp.mail(sender))
                _expect_acceptance(*smtp.rcpt(to))
                cleanup.pop_all()
        except OSError as error:  # Every SMTP and TLS error is one.
            raise ToolError(f"The email was not sent: {declared.host}: {error}") from None
        try:
            _hand_over(smtp, message)
        finally:
            _hang_up(smtp)
        return {"to": to, "message_id": message_id}

    return as_tool(send_email, f"smtp:{declared.host}:{declared.port} from {sender}")


def try_mail_server(declared: Email, settings: Settings) -> None:
    """Connect and log in, and send nothing. Raises OSError."""
    login = _credentials(declared, settings)
    smtp = _connect(declared, settings.config.limits.tool_timeout)
    try:
        _log_in(smtp, declared, login)
    finally:
        _hang_up(smtp)


def _credentials(declared: Email, settings: Settings) -> list[str]:
    variables = [name for name in (declared.username_env, declared.password_env) if name]
    login = [settings.require(name, "email") for name in variables]
    if not "".join(login).isascii():
        raise ConfigError(f"email: {' and '.join(variables)} must be ASCII. Use an app password.")
    return login


def _domain(declared: Email) -> str:
    return parseaddr(declared.sender)[1].rpartition("@")[2]


def _compose(sender: str, to: str, subject: str, body: str, message_id: str) -> bytes:
    message = EmailMessage(_POLICY)
    message["From"] = sender
    message["To"] = to
    # Set the usual way, a subject that looks encoded (=?utf-8?...) would be decoded, and so changed.
    charset = "us-ascii" if subject.isascii() and "=?" not in subject else "utf-8"
    message.set_raw("Subject", Header(subject, charset, header_name="Subject").encode())
    message["Date"] = formatdate(usegmt=True)
    message["Message-ID"] = message_id
    message.set_content(body)
    return message.as_bytes()


def _connect(declared: Email, timeout: float) -> smtplib.SMTP:
    domain = _domain(declared)
    # Half of the time, so that a host which is down is known to have received nothing.
    if declared.security == "tls":
        context = ssl.create_default_context()
        return smtplib.SMTP_SSL(declared.host, declared.port, domain, timeout=timeout / 2, context=context)
    return smtplib.SMTP(declared.host, declared.port, domain, timeout=timeout / 2)


def _log_in(smtp: smtplib.SMTP, declared: Email, login: list[str]) -> None:
    if declared.security == "starttls":
        smtp.starttls(context=ssl.create_default_context())
    smtp.ehlo_or_helo_if_needed()
    if login:
        smtp.login(*login)


def _hand_over(smtp: smtplib.SMTP, message: bytes) -> None:
    """From here on only a refusal proves that nothing was sent. Silence does not."""
    try:
        _expect_acceptance(*smtp.data(message))
    except smtplib.SMTPDataError as error:
        raise ToolError(f"The mail server refused the email: {error}") from None


def _expect_acceptance(code: int, reply: bytes) -> None:
    if code in _ACCEPTED:
        return
    answer = f"{code} {reply.decode(errors='replace')}"
    if 400 <= code < 600:
        raise ToolError(f"The mail server refused the email: {answer}")
    raise smtplib.SMTPException(f"The mail server's answer makes no sense: {answer}")


def _hang_up(smtp: smtplib.SMTP) -> None:
    """The outcome is settled, so the goodbye is not waited for."""
    with contextlib.suppress(OSError):
        smtp.putcmd("quit")
    smtp.close()
