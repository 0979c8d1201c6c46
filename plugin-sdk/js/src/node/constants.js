export * from "unenv/node/constants";
export { default } from "unenv/node/constants";
