// Libraries can import this module, but not use it.

import { unavailable } from "./internal/errors.js";

export const { BroadcastChannel, MessageChannel, MessagePort, Worker, moveMessagePortToContext, receiveMessageOnPort } =
  unavailable("worker_threads", "it has one thread");
export const [isMainThread, parentPort, threadId, workerData] = [true, null, 0, null];
export const SHARE_ENV = Symbol.for("nodejs.worker_threads.SHARE_ENV");
export const getEnvironmentData = () => undefined;

export default {
  BroadcastChannel, MessageChannel, MessagePort, Worker, moveMessagePortToContext, receiveMessageOnPort, isMainThread,
  parentPort, threadId, workerData, SHARE_ENV, getEnvironmentData,
};
