// package: ai@6.0.347 @ai-sdk/openai@3.0.141
// work: stream a model's answer
// plugin: services
// result: "GOOD MORNING "
// server: web {id} -> POST /v1/chat/completions
import { openai } from "@ai-sdk/openai";
import { streamText } from "ai";

export function run({ id }) {
  const providerOptions = { openai: { user: id } };
  return streamText({ model: openai.chat("small"), prompt: "good morning", providerOptions }).text;
}
