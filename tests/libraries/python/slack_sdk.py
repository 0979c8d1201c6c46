# package: slack-sdk==3.53.0
# work: post a message
# plugin: network
# result: "C1"
# server: web {id} -> POST /api/chat.postMessage
import os

from slack_sdk import WebClient

slack = WebClient(token=os.environ["API_KEY"], base_url=f"{os.environ['API_URL']}/api/")


def run(job):
    return slack.chat_postMessage(channel="C1", text=f"{job['id']} is done")["channel"]
