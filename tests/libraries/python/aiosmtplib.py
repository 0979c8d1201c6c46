# package: aiosmtplib==5.1.3
# work: send mail with asyncio, after STARTTLS and AUTH
# plugin: network
# result: {}
# server: mail {id} -> ada@example.com Hello
import os
from email.message import EmailMessage

import aiosmtplib


async def run(job):
    message = EmailMessage()
    message["From"], message["To"], message["Subject"] = "shop@example.com", "ada@example.com", job["id"]
    message.set_content("Hello")
    refused, _ = await aiosmtplib.send(
        message,
        hostname=os.environ["SMTP_HOST"],
        port=int(os.environ["SMTP_PORT"]),
        username=os.environ["SMTP_USER"],
        password=os.environ["SMTP_PASSWORD"],
        start_tls=True,
    )
    return refused
