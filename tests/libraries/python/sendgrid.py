# package: sendgrid==6.12.5
# work: send mail through its API
# result: 202
# fails: No module named 'cryptography' -> it imports cryptography. Call its API with requests.
# server: web {id} -> POST /v3/mail/send
import os

from sendgrid import SendGridAPIClient
from sendgrid.helpers.mail import Mail

client = SendGridAPIClient(os.environ["API_KEY"], host=os.environ["API_URL"])


def run(job):
    return client.send(Mail("shop@example.com", "ada@example.com", job["id"], "Hello")).status_code
