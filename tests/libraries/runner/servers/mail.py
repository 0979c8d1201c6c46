"""An SMTP server that takes mail only after STARTTLS and AUTH."""

import email
import email.policy
import logging
from collections.abc import Iterator
from contextlib import contextmanager

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import SMTP, AuthResult, Envelope, LoginPassword, Session

from .certificates import Certificates
from .process import PATIENCE_SECONDS, free_port
from .server import PASSWORD, USER, Server


class Mailbox:
    def __init__(self) -> None:
        self.summaries: dict[str, str] = {}

    async def handle_DATA(self, server: SMTP, session: Session, envelope: Envelope) -> str:
        message = email.message_from_bytes(envelope.original_content or b"", policy=email.policy.default)
        body = message.get_body(("plain", "html"))
        text = body.get_content().strip() if body else ""
        files = [f"+{part.get_filename()}" for part in message.iter_attachments()]
        self.summaries[str(message["subject"])] = " ".join([*envelope.rcpt_tos, text, *files])
        return "250 OK"

    def ask(self, subject: str) -> str:
        """The recipients, the text and the attachments' names of the message with this subject."""
        return self.summaries.get(subject, "")


def authenticate(
    server: SMTP, session: Session, envelope: Envelope, mechanism: str, login: LoginPassword
) -> AuthResult:
    return AuthResult(success=(login.login, login.password) == (USER.encode(), PASSWORD.encode()), handled=False)


@contextmanager
def mail(certificates: Certificates) -> Iterator[Server]:
    # At each login, aiosmtpd warns of its own use of a deprecated field.
    logging.getLogger("mail.log").setLevel(logging.CRITICAL)
    port, mailbox = free_port(), Mailbox()
    controller = Controller(
        mailbox,
        hostname="127.0.0.1",
        port=port,
        server_hostname="localhost",
        ready_timeout=PATIENCE_SECONDS,
        tls_context=certificates.server_context(),
        require_starttls=True,
        auth_required=True,
        authenticator=authenticate,
    )
    controller.start()
    try:
        env = {"SMTP_HOST": "localhost", "SMTP_PORT": str(port), "SMTP_USER": USER, "SMTP_PASSWORD": PASSWORD}
        yield Server(env=env, tcp=[f"localhost:{port}"], ask=mailbox.ask)
    finally:
        controller.stop()
