// package: @sentry/node@11.27.0
// work: report an exception, and flush
// result: true
// server: web {id} -> POST /api/1/envelope/
import * as Sentry from "@sentry/node";

Sentry.init({ dsn: process.env.SENTRY_DSN });

export function run({ id }) {
  Sentry.captureException(new Error(`no invoice for ${id}`));
  return Sentry.flush(60_000);
}
