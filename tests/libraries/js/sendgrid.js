// package: @sendgrid/mail@8.1.6
// work: send mail through its API
// plugin: apis
// result: 202
// server: web {id} -> POST /v3/mail/send
import mail from "@sendgrid/mail";

mail.setApiKey(`SG.${process.env.API_KEY}`);
mail.client.setDefaultRequest("baseUrl", process.env.API_URL);

export async function run({ id }) {
  const [response] = await mail.send({ from: "shop@example.com", to: "ada@example.com", subject: id, text: "Hello" });
  return response.statusCode;
}
