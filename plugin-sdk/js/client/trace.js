// Reads the application's trace from OpenTelemetry.
//
// Nothing here imports it. All copies of `@opentelemetry/api` 1.x in a process share their state through the two
// symbols below, so these work whichever copy the application has, and also in a bundle.

const API = Symbol.for("opentelemetry.js.api.1");
const SPAN = Symbol.for("OpenTelemetry Context Key SPAN");

/**
 * The part of OpenTelemetry's span that is read here.
 * @typedef {{ spanContext(): SpanContext }} Span
 * @typedef {{ traceId: string, spanId: string, traceFlags: number, traceState?: { serialize(): string } }} SpanContext
 */

function contextManager() {
  return Reflect.get(globalThis, API)?.context;
}

/**
 * The caller's span, if it is in a trace.
 * @returns {Span | undefined}
 */
export function currentSpan() {
  const span = contextManager()?.active().getValue(SPAN);
  if (!span) return undefined;
  // A tracer with no SDK behind it makes spans whose ids are all zeros.
  const { traceId, spanId } = span.spanContext();
  return /[^0]/.test(traceId) && /[^0]/.test(spanId) ? span : undefined;
}

/**
 * The caller's W3C trace context. A node reads no other form, so the application's propagators are not asked.
 * @returns {Record<string, string> | undefined}
 */
export function traceHeaders() {
  const context = currentSpan()?.spanContext();
  if (!context) return undefined;
  const traceparent = `00-${context.traceId}-${context.spanId}-${context.traceFlags.toString(16).padStart(2, "0")}`;
  const tracestate = context.traceState?.serialize();
  return tracestate ? { traceparent, tracestate } : { traceparent };
}

/**
 * Sends a request that several calls share in their span, or in none if their spans differ.
 *
 * An instrumented `node:http` sends the current span with the request, and the node gives that to each job that has no
 * trace. Without this, such a job would join the trace of whichever call had started the batcher.
 * @template T
 * @param {{ span: Span | undefined }[]} calls
 * @param {() => T} send
 * @returns {T}
 */
export function inSharedSpan(calls, send) {
  const manager = contextManager();
  if (!manager) return send();
  const [{ span }] = calls;
  const isShared = span && calls.every((call) => call.span === span);
  return manager.with(isShared ? manager.active().setValue(SPAN, span) : manager.active().deleteValue(SPAN), send);
}
