// unenv's copy of Node's own code.

export * from "unenv/node/url";
export { default } from "unenv/node/url";
