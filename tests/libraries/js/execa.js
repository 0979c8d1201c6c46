// package: execa@9.6.1
// work: run a program
// result: "{id}"
// fails: cannot start programs -> a plugin cannot start programs.
import { execa } from "execa";

export async function run({ id }) {
  return (await execa("echo", [id])).stdout;
}
