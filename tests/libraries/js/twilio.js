// package: twilio@6.3.1
// work: send a text message
// plugin: apis
// result: "queued"
// server: web {id} -> POST /2010-04-01/Accounts/AC1/Messages.json
import twilio from "twilio";

const client = twilio("AC1", process.env.API_KEY);
client.api.baseUrl = process.env.API_URL;

export async function run({ id }) {
  return (await client.messages.create({ to: "+15555550100", from: "+15555550101", body: id })).status;
}
