# package: twilio==9.14.1
# work: send a text message
# plugin: network
# result: "queued"
# server: web {id} -> POST /2010-04-01/Accounts/AC1/Messages.json
import os

from twilio.rest import Client

client = Client("AC1", os.environ["API_KEY"])
client.api.base_url = os.environ["API_URL"]


def run(job):
    return client.messages.create(to="+15555550100", from_="+15555550101", body=job["id"]).status
