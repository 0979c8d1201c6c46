# package: smtplib
# work: send mail with an attachment, after STARTTLS and AUTH
# plugin: standard
# result: {}
# server: mail {id} -> ada@example.com Grüße +invoice.pdf
import os
import smtplib
import ssl
from email.message import EmailMessage


def run(job):
    message = EmailMessage()
    message["From"], message["To"], message["Subject"] = "shop@example.com", "ada@example.com", job["id"]
    message.set_content("Grüße")
    message.add_attachment(b"%PDF-1.4", maintype="application", subtype="pdf", filename="invoice.pdf")
    with smtplib.SMTP(os.environ["SMTP_HOST"], int(os.environ["SMTP_PORT"]), timeout=60) as smtp:
        smtp.starttls(context=ssl.create_default_context())
        smtp.login(os.environ["SMTP_USER"], os.environ["SMTP_PASSWORD"])
        return smtp.send_message(message)
