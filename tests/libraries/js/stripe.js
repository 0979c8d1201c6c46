// package: stripe@23.4.0
// work: create a customer, and verify a webhook's signature
// plugin: services
// result: ["cus_1", "{id}@example.com", "evt_1"]
// server: web {id} -> POST /v1/customers
import Stripe from "stripe";

const { hostname, port } = new URL(process.env.STRIPE_API_BASE);
const stripe = new Stripe(process.env.STRIPE_API_KEY, { host: hostname, port, telemetry: false });

export async function run({ id }) {
  const customer = await stripe.customers.create({ email: `${id}@example.com`, metadata: { plan: "team" } });
  const payload = JSON.stringify({ id: "evt_1", object: "event" });
  const header = stripe.webhooks.generateTestHeaderString({ payload, secret: "whsec_local" });
  return [customer.id, customer.email, stripe.webhooks.constructEvent(payload, header, "whsec_local").id];
}
