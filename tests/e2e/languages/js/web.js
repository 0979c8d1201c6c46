// Tasks for `fetch` and the web's other APIs. js.rs runs them.

const failure = (promise) => promise.then(String, (error) => `${error.name}: ${error.message}`);

export async function fetches(ctx, { url, stranger }) {
  const moved = await fetch(`${url}/moved`, { method: "POST", body: "dropped" });
  const manual = await fetch(`${url}/moved`, { redirect: "manual" });

  const form = new FormData();
  form.append("note", "é");
  form.append("file", new Blob([Uint8Array.of(0, 255)]), 'a"b.bin');
  const echoed = await (await fetch(`${url}/echo`, { method: "POST", body: form })).formData();
  const file = echoed.get("file");

  const body = new Blob(["zipped"]).stream().pipeThrough(new CompressionStream("gzip"));
  const zipped = await fetch(new Request(`${url}/echo`, { method: "PUT", body, duplex: "half" }));
  const copy = zipped.clone();

  const controller = new AbortController();
  const endless = await fetch(`${url}/endless`, { signal: controller.signal });
  const reader = endless.body.pipeThrough(new TextDecoderStream()).getReader();
  const start = (await reader.read()).value.slice(0, 4);
  controller.abort();
  const rest = async () => {
    while (!(await reader.read()).done);
  };

  // These are more requests than a job may have open at once.
  let statuses = 0;
  while (statuses < 300 && (await fetch(`${url}/here`)).ok) statuses++;

  return {
    statuses,
    moved: [moved.status, moved.statusText, moved.redirected, moved.url.slice(url.length), await moved.json()],
    manual: [manual.status, manual.headers.get("location")],
    form: [echoed.get("note"), file.name, [...(await file.bytes())]],
    zipped: await new Response(copy.body.pipeThrough(new DecompressionStream("gzip"))).text(),
    twice: await failure(moved.text()),
    endless: [start, await failure(rest())],
    slow: await failure(fetch(`${url}/held`, { signal: AbortSignal.timeout(10) })),
    denied: [await failure(fetch(stranger)), await failure(fetch(`${url}/away`))],
  };
}

export const notJson = () => new Response("<html>").json();

export async function overlap(ctx, url) {
  const responses = await Promise.all([1, 2, 3].map(() => fetch(`${url}/held`)));
  return responses.map((response) => response.status);
}

export async function standards() {
  const digest = await crypto.subtle.digest("SHA-256", new TextEncoder().encode("abc"));
  return [
    new URL("../b?q=é", "http://bücher.example/a/").href,
    structuredClone(new Map([[1, new Date(0)]])).get(1),
    btoa(String.fromCharCode(...new Uint8Array(digest))),
  ];
}
