# package: openai==3.76.1
# work: a chat completion, whole and streamed
# plugin: extensions
# result: ["GOOD MORNING", ["GOOD ", "MORNING "]]
# server: web {id} -> POST /v1/chat/completions, POST /v1/chat/completions
from openai import OpenAI

client = OpenAI()


def run(job):
    request = {"model": "small", "user": job["id"], "messages": [{"role": "user", "content": "good morning"}]}
    whole = client.chat.completions.create(**request).choices[0].message.content
    return [whole, [chunk.choices[0].delta.content for chunk in client.chat.completions.create(**request, stream=True)]]
