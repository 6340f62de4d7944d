"""A real SMTP server on loopback, which keeps what it receives."""

import asyncio
import email
import email.policy
import threading
from contextlib import contextmanager

from aiosmtpd.smtp import SMTP, AuthResult


class Mailbox:
    def __init__(self):
        self.port = None
        self.messages = []
        """Each one an EmailMessage."""
        self.recipients = []
        """For each message, the addresses on its envelope."""
        self.fault = None
        """One of "refuse_recipient", "refuse_message" and "hang_up_after_accepting"."""

    def toml(self, security="none"):
        """The section of sayso.toml that sends here."""
        return (
            f'[email]\nhost = "127.0.0.1"\nport = {self.port}\nsecurity = "{security}"\n'
            'sender = "Sayso <sayso@example.com>"\n'
        )

    async def handle_RCPT(self, server, session, envelope, address, options):
        if self.fault == "refuse_recipient":
            return "550 No such mailbox"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        if self.fault == "refuse_message":
            return "554 Looks like spam"
        self.recipients.append(envelope.rcpt_tos)
        self.messages.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        if self.fault == "hang_up_after_accepting":
            server.transport.abort()
        return "250 OK"


@contextmanager
def smtp_server(*, starttls=None, tls=None, login=None):
    """Yields a Mailbox. `starttls` and `tls` take an SSLContext, and `login` a (user, password) pair."""
    mailbox = Mailbox()
    loop = asyncio.new_event_loop()

    def authenticate(server, session, envelope, mechanism, given):
        return AuthResult(success=(given.login.decode(), given.password.decode()) == login, handled=False)

    def protocol():
        return SMTP(
            mailbox,
            hostname="localhost",
            loop=loop,
            tls_context=starttls,
            require_starttls=bool(starttls),
            authenticator=authenticate,
            auth_required=bool(login),
            auth_require_tls=bool(starttls),
        )

    server = loop.run_until_complete(loop.create_server(protocol, "127.0.0.1", 0, ssl=tls))
    mailbox.port = server.sockets[0].getsockname()[1]
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield mailbox
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        server.close()
        loop.run_until_complete(_end_sessions())
        loop.close()


async def _end_sessions():
    sessions = asyncio.all_tasks() - {asyncio.current_task()}
    for session in sessions:
        session.cancel()
    await asyncio.gather(*sessions, return_exceptions=True)
