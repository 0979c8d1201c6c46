// Converts between Node's streams and the web's, which readable-stream leaves out.

/** @param {any} Stream readable-stream's main class. */
export function addWebStreams({ Readable, Writable, Duplex, finished }) {
  /** @type {(web: ReadableStream, options?: object) => import("node:stream").Readable} */
  Readable.fromWeb = (web, options) => {
    const reader = web.getReader();
    const stream = new Readable({
      ...options,
      read() {
        reader.read().then(
          ({ done, value }) => stream.push(done ? null : value),
          (error) => stream.destroy(error),
        );
      },
      /** @type {(error: unknown, done: Function) => void} */
      destroy(error, done) {
        reader.cancel(error).then(
          () => done(error),
          () => done(error),
        );
      },
    });
    return stream;
  };

  /** @param {import("node:stream").Readable} stream */
  Readable.toWeb = (stream) => {
    const chunks = stream[Symbol.asyncIterator]();
    return new ReadableStream({
      async pull(controller) {
        const { done, value } = await chunks.next();
        if (done) controller.close();
        else
          controller.enqueue(value instanceof Uint8Array && !stream.readableObjectMode ? new Uint8Array(value) : value);
      },
      cancel: () => void stream.destroy(),
    });
  };

  /** @type {(web: WritableStream, options?: object) => import("node:stream").Writable} */
  Writable.fromWeb = (web, options) => {
    const writer = web.getWriter();
    /** @type {(promise: Promise<void>, done: (error?: unknown) => void) => void} */
    const report = (promise, done) => void promise.then(() => done(), done);
    return new Writable({
      ...options,
      /** @type {(chunk: unknown, encoding: string, done: () => void) => void} */
      write: (chunk, _, done) => report(writer.write(chunk), done),
      /** @param {() => void} done */
      final: (done) => report(writer.close(), done),
      /** @type {(error: unknown, done: Function) => void} */
      destroy: (error, done) => report(writer.abort(error), () => done(error)),
    });
  };

  /** @param {import("node:stream").Writable} stream */
  Writable.toWeb = (stream) => {
    /** @type {(start: (done: (error?: unknown) => void) => void) => Promise<void>} */
    const promised = (start) => new Promise((resolve, reject) => start((error) => (error ? reject(error) : resolve())));
    return new WritableStream({
      start: (controller) =>
        void finished(stream, { readable: false }, (/** @type {unknown} */ error) => error && controller.error(error)),
      write: (chunk) => promised((done) => stream.write(chunk, done)),
      close: () => promised((done) => stream.end(done)),
      abort: (reason) => void stream.destroy(reason),
    });
  };

  /** @type {(pair: { readable: ReadableStream, writable: WritableStream }, options?: object) => import("node:stream").Duplex} */
  Duplex.fromWeb = ({ readable, writable }, options) =>
    Duplex.from({ readable: Readable.fromWeb(readable, options), writable: Writable.fromWeb(writable, options) });

  /** @param {import("node:stream").Duplex} stream */
  Duplex.toWeb = (stream) => ({ readable: Readable.toWeb(stream), writable: Writable.toWeb(stream) });
}
