// package: nodemailer@11.4.1
// work: send mail with an attachment, after STARTTLS and AUTH
// plugin: services
// result: ["ada@example.com"]
// server: mail {id} -> ada@example.com Grüße +invoice.pdf
import nodemailer from "nodemailer";

const transport = nodemailer.createTransport({
  host: process.env.SMTP_HOST,
  port: Number(process.env.SMTP_PORT),
  requireTLS: true,
  auth: { user: process.env.SMTP_USER, pass: process.env.SMTP_PASSWORD },
});

export async function run({ id }) {
  const attachments = [{ filename: "invoice.pdf", content: Buffer.from("%PDF-1.4") }];
  const message = { from: "shop@example.com", to: "ada@example.com", subject: id, text: "Grüße", attachments };
  return (await transport.sendMail(message)).accepted;
}
