# package: anthropic==2.25.0
# work: a message, and one streamed with the async client
# plugin: extensions
# result: ["GOOD MORNING", ["GOOD ", "MORNING "]]
# server: web {id} -> POST /v1/messages, POST /v1/messages
from anthropic import Anthropic, AsyncAnthropic

client = Anthropic()
async_client = AsyncAnthropic()


async def run(job):
    messages = [{"role": "user", "content": "good morning"}]
    request = {"model": "small", "max_tokens": 16, "metadata": {"user_id": job["id"]}, "messages": messages}
    whole = client.messages.create(**request).content[0].text
    async with async_client.messages.stream(**request) as stream:
        return [whole, [text async for text in stream.text_stream]]
