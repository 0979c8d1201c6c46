// Each exported function is a task.

/**
 * @param {import("thallo").Context} ctx
 * @param {{ name: string }} person
 */
export async function greet(ctx, person) {
  console.log("attempt", ctx.job.attempt);
  return `Hello, ${person.name}!`;
}
