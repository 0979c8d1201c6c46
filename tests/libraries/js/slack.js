// package: @slack/web-api@8.8.0
// work: post a message
// plugin: apis
// result: "C1"
// server: web {id} -> POST /api/chat.postMessage
import { WebClient } from "@slack/web-api";

const options = { slackApiUrl: `${process.env.API_URL}/api/`, retryConfig: { retries: 0 } };
const slack = new WebClient(process.env.API_KEY, options);

export async function run({ id }) {
  return (await slack.chat.postMessage({ channel: "C1", text: `${id} is done` })).channel;
}
