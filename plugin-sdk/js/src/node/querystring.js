// unenv's copy of Node's own code.

export * from "unenv/node/querystring";
export { default } from "unenv/node/querystring";
