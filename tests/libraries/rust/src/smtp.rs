//! package: lettre async-smtp
//! work: build mail with an attachment, and send it after STARTTLS and AUTH
//! result: "250"
//! server: mail {id} -> ada@example.com Grüße +invoice.pdf

use anyhow::Context as _;
use async_smtp::authentication::{Credentials, Mechanism};
use async_smtp::{Envelope, SendableEmail, SmtpClient, SmtpTransport};
use lettre::message::{Attachment, Message, MultiPart, SinglePart};
use thallo_sdk::net::Tls;
use thallo_sdk::{AsyncContext, log};
use tokio::io::BufStream;

use crate::Job;

pub async fn smtp(ctx: &AsyncContext, job: Job) -> anyhow::Result<String> {
    // async-smtp logs each command at the level `Debug`, and so the password.
    log::set_max_level(log::LevelFilter::Info);

    let (from, to) = ("shop@example.com", "ada@example.com");
    let invoice = Attachment::new("invoice.pdf".into()).body(b"%PDF-1.4".to_vec(), "application/pdf".parse()?);
    let parts = MultiPart::mixed().singlepart(SinglePart::plain("Grüße".to_owned())).singlepart(invoice);
    let message = Message::builder().from(from.parse()?).to(to.parse()?).subject(job.id).multipart(parts)?;

    let stream = ctx.connect(&ctx.env("SMTP_HOST")?, ctx.env("SMTP_PORT")?.parse()?).await?;
    let plain = SmtpTransport::new(SmtpClient::new(), BufStream::new(stream)).await?;
    // Dropping the buffer also drops anything that was slipped in before the handshake.
    let mut stream = plain.starttls().await?.into_inner();
    stream.start_tls(&Tls::new()).await?;
    let mut smtp = SmtpTransport::new(SmtpClient::new().without_greeting(), BufStream::new(stream)).await?;

    let credentials = Credentials::new(ctx.env("SMTP_USER")?, ctx.env("SMTP_PASSWORD")?);
    smtp.auth(Mechanism::Plain, &credentials).await.context("logging in")?;
    let envelope = Envelope::new(Some(from.parse()?), vec![to.parse()?])?;
    let response = smtp.send(SendableEmail::new(envelope, message.formatted())).await?;
    smtp.quit().await?;
    Ok(response.code.to_string())
}
