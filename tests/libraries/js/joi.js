// package: joi@18.3.2
// work: validate an order, and report a bad field
// plugin: data
// result: [{"email": "ada@example.com", "count": 2}, "\"email\" must be a valid email"]
import Joi from "joi";

const order = Joi.object({ email: Joi.string().email(), count: Joi.number() });

export function run() {
  return [Joi.attempt({ email: "ada@example.com", count: "2" }, order), order.validate({ email: "ada" }).error.message];
}
