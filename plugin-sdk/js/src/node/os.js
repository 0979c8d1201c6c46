// A plugin sees nothing of the node's machine, so this describes the sandbox.

import { errno, priority, signals } from "unenv/node/internal/os/constants";

export const EOL = "\n";
export const devNull = "/dev/null";
export const constants = { errno, priority, signals };
export const arch = () => "wasm32";
export const machine = arch;
export const platform = () => "linux";
export const type = () => "Linux";
export const release = () => "0.0.0";
export const version = () => "Thallo";
export const endianness = () => "LE";
export const hostname = () => "localhost";
export const homedir = () => "/";
export const tmpdir = () => "/tmp";
export const availableParallelism = () => 1;
export const cpus = () => [{ model: "WebAssembly", speed: 0, times: { user: 0, nice: 0, sys: 0, idle: 0, irq: 0 } }];
export const loadavg = () => [0, 0, 0];
/** All that a 32-bit guest can address. The plugin's `memory` setting is the real limit. */
export const totalmem = () => 2 ** 32;
export const freemem = totalmem;
export const uptime = () => performance.now() / 1000;
export const getPriority = () => 0;
export const userInfo = () => ({ uid: -1, gid: -1, username: "thallo", homedir: homedir(), shell: null });

/** It lists an outward interface, since libraries that find none take the machine to be offline. */
export const networkInterfaces = () => ({
  node: [
    {
      address: "0.0.0.0",
      netmask: "0.0.0.0",
      family: "IPv4",
      mac: "00:00:00:00:00:00",
      internal: false,
      cidr: "0.0.0.0/0",
    },
  ],
});

export default {
  EOL, devNull, constants, arch, machine, platform, type, release, version, endianness, hostname, homedir, tmpdir,
  availableParallelism, cpus, loadavg, totalmem, freemem, uptime, getPriority, userInfo, networkInterfaces,
};
