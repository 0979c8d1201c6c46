// package: openai@6.49.0
// work: a chat completion, whole and streamed
// plugin: services
// result: ["GOOD MORNING", ["GOOD ", "MORNING "]]
// server: web {id} -> POST /v1/chat/completions, POST /v1/chat/completions
import OpenAI from "openai";

const client = new OpenAI();

export async function run({ id }) {
  const request = { model: "small", user: id, messages: [{ role: "user", content: "good morning" }] };
  const whole = await client.chat.completions.create(request);
  const words = [];
  for await (const chunk of await client.chat.completions.create({ ...request, stream: true })) {
    words.push(chunk.choices[0].delta.content);
  }
  return [whole.choices[0].message.content, words];
}
