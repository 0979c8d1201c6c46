# package: stripe==17.2.0
# work: create a customer
# plugin: network
# result: ["cus_1", "{id}@example.com"]
# server: web {id} -> POST /v1/customers
import os

import stripe

stripe.api_key = os.environ["STRIPE_API_KEY"]
stripe.api_base = os.environ["STRIPE_API_BASE"]
stripe.enable_telemetry = False


def run(job):
    customer = stripe.Customer.create(email=f"{job['id']}@example.com", metadata={"plan": "team"})
    return [customer.id, customer.email]
