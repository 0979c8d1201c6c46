// package: ajv@8.21.0
// work: compile a schema, and report a bad field
// plugin: data
// result: [false, "must be >= 0"]
import Ajv from "ajv";

export function run() {
  const validate = new Ajv().compile({ type: "object", properties: { total: { type: "number", minimum: 0 } } });
  return [validate({ total: -1 }), validate.errors[0].message];
}
