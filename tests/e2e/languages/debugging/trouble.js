// Handlers that get into trouble. trouble.py and trouble.rs have the same, and a comment marks each expected line.

import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { get } from "node:http";

import { Fatal } from "thallo";

function count_for(seconds) {
  let turns = 0;
  for (const end = Date.now() + seconds * 1000; turns % 10_000 || Date.now() < end; ) turns++;
  return turns;
}

async function größe(seconds) {
  await Promise.resolve();
  return count_for(seconds); // counts
}

export async function stuck_spinning(ctx, seconds) {
  return (await größe(seconds)) > 0;
}

async function ask_partner(url) {
  return await Promise.all([1, 2].map(async () => await fetch(url))); // blocks
}

export async function stuck_blocking(ctx, url) {
  return await ask_partner(url);
}

async function await_partner(ctx, url) {
  return await ctx.http.get(url).then((response) => response.status); // awaits
}

export async function stuck_awaiting(ctx, url) {
  await await_partner(ctx, url);
}

function descend(depth) {
  return descend(depth + 1) + 1; // recurses
}

export function stuck_recursing() {
  return descend(0);
}

function hoard() {
  for (const kept = []; ; ) kept.push(Array.from({ length: 1000 }, () => ({}))); // hoards
}

export function stuck_hoarding() {
  hoard();
}

function give_up() {
  throw new Error("gave up"); // crashes
}

export function stuck_crashing() {
  give_up();
}

export async function checkout(ctx, url) {
  const [key, token] = [ctx.env("API_KEY"), process.env.PLAIN_TOKEN];
  const viaNode = new Promise((resolve) => {
    get(`${url}/charge?id=${crypto.randomUUID()}`, { auth: `${key}:${token}` }, (response) => resolve(response.toArray()));
  });
  const headers = { authorization: `Bearer ${key}`, "x-token": token };
  const found = [
    await ctx.state.get("plan"),
    await ctx.step("reserve", () => ctx.redis("cache").command("INCR", "reservations")),
    await (await fetch(`${url}/price`, { headers })).text(),
    (await viaNode).join(""),
    String((await ctx.sql("main").query("SELECT random() AS n"))[0].n),
    Buffer.from(await ctx.hmac("API_KEY", "sha256", "order")).toString("hex"),
    ctx.enqueue(".stuck_crashing"),
    [ctx.now(), Date.now(), Math.random()],
    readdirSync("/data").flatMap((name) => (name.endsWith(".csv") ? [readFileSync(`/data/${name}`, "utf8")] : [])),
  ];
  writeFileSync("/data/receipt", "written");
  await ctx.state.set("plan", "changed");
  throw new Fatal(`found ${JSON.stringify(found)}`);
}
