// package: @anthropic-ai/sdk@1.25.0
// work: a message, whole and streamed
// plugin: services
// result: ["GOOD MORNING", "GOOD MORNING "]
// server: web {id} -> POST /v1/messages, POST /v1/messages
import Anthropic from "@anthropic-ai/sdk";

const client = new Anthropic();

export async function run({ id }) {
  const messages = [{ role: "user", content: "good morning" }];
  const request = { model: "small", max_tokens: 16, metadata: { user_id: id }, messages };
  const whole = await client.messages.create(request);
  return [whole.content[0].text, await client.messages.stream(request).finalText()];
}
