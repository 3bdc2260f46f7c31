// Runs the web worker of Perfetto's trace processor: `node trace_processor.js FOLDER`.
// A stream of its RPC requests goes to stdin, and the replies come on stdout.
const fs = require("fs");
const path = require("path");
const vm = require("vm");

const folder = process.argv[2];
const readLocally = async (url) =>
  new Response(fs.readFileSync(path.join(folder, path.basename(url))), {
    headers: { "content-type": "application/wasm" },
  });
const worker = {
  ...{ WebAssembly, Uint8Array, TextDecoder, TextEncoder, performance, crypto, setTimeout },
  WorkerGlobalScope: class {},
  location: { href: "http://localhost/" },
  console: { log: console.error, warn: console.error, error: console.error },
  fetch: readLocally,
};
worker.self = worker;
vm.runInNewContext(fs.readFileSync(path.join(folder, "engine_bundle.js"), "utf8"), worker);

// The loop runs dry once the module is compiled.
process.once("beforeExit", () => {
  const port = { postMessage: (reply) => process.stdout.write(reply) };
  worker.onmessage({ data: port });
  port.onmessage({ data: new Uint8Array(fs.readFileSync(0)) });
});
