// package: execa@9.6.1
// work: run a program
// result: "{id}"
import { execa } from "execa";

export async function run({ id }) {
  return (await execa("echo", [id])).stdout;
}
