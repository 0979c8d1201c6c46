// The imports from WASI. build/wasi.wit has their types in full.

declare module "wasi:cli/environment@0.2.6" {
  export function getEnvironment(): [string, string][];
}

declare module "wasi:filesystem/preopens@0.2.6" {
  export function getDirectories(): [unknown, string][];
}
