import { createHash } from "node:crypto";
import net from "node:net";
import { buffer, text } from "node:stream/consumers";
import tls from "node:tls";

import { next, outcome, record } from "./common.js";

const host = "127.0.0.1";
const EVENTS = "connect ready secureConnect end finish timeout error close";

export async function bytesEchoUntilBothSidesEnd({ ports }) {
  const socket = net.connect(ports.echo, host);
  const [seen, sent] = [record(socket, EVENTS), Buffer.alloc(3_000_000, "abcdefg")];
  const states = [socket.readyState, socket.write(sent)];
  socket.end("!");
  const [received] = await Promise.all([buffer(socket), next(socket, "close")]);
  return [
    seen,
    states,
    createHash("sha1").update(received).digest("hex"),
    socket.bytesRead,
    socket.bytesWritten,
    socket.readyState,
  ];
}

export async function aRefusalIsAnErrorEvent({ ports }) {
  const socket = net.connect({ host, port: ports.closed });
  const seen = record(socket, EVENTS);
  return [await next(socket, "close"), seen, outcome(() => net.connect({ host, port: 70000 }))];
}

export async function anIdleSocketTimesOutAndStaysOpen({ ports }) {
  const socket = new net.Socket().connect(ports.echo, host).setNoDelay().setEncoding("utf8");
  await next(socket, "connect");
  await new Promise((resolve) => socket.setTimeout(5, resolve));
  return text(socket.setTimeout(0).end("still here"));
}

export async function tlsVerifiesTheServer({ ports, certificate: ca }) {
  const attempt = async (options) => {
    const socket = tls.connect({ host, port: ports.secureEcho, ...options }, () => {
      const { subject, subjectaltname, fingerprint256, valid_to, serialNumber } = socket.getPeerCertificate();
      seen.push([
        socket.authorized,
        socket.alpnProtocol,
        socket.getProtocol(),
        { ...subject },
        subjectaltname,
        fingerprint256,
        valid_to,
        serialNumber,
      ]);
    });
    const seen = [];
    seen.push(
      await text(socket.end("hello")).catch((error) =>
        error.code === "ERR_TLS_CERT_ALTNAME_INVALID" ? "wrong name" : "refused",
      ),
    );
    return seen;
  };
  return [
    await attempt({ ca, ALPNProtocols: ["echo"] }),
    await attempt({ ca: [Buffer.from(ca)], servername: "other.example" }),
    await attempt({ ca, servername: "other.example", checkServerIdentity: () => undefined }),
    await attempt({
      ca,
      servername: "other.example",
      checkServerIdentity: (name, peer) => tls.checkServerIdentity(name, peer),
    }),
    await attempt({
      ca,
      servername: "a.wild.example",
      checkServerIdentity: (name, peer) => tls.checkServerIdentity(name, peer),
    }),
    await attempt({}),
    await attempt({ checkServerIdentity: () => undefined }),
    await attempt({ rejectUnauthorized: false, servername: "other.example" }),
  ];
}

export async function aPlainSocketStartsTls({ ports, certificate: ca }) {
  const plain = net.connect(ports.startTls, host);
  plain.write("STARTTLS");
  const reply = String(await next(plain, "data"));
  const secure = tls.connect({ socket: plain, servername: "localhost", ca });
  const closed = Promise.all([next(plain, "close"), next(secure, "close")]);
  await next(secure, "secureConnect");
  const echoed = await text(secure.end("private"));
  await closed;
  return [reply, secure.encrypted, echoed];
}
