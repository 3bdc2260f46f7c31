// Runs the web worker of Perfetto's trace processor: `node trace_processor.js FOLDER`.
// A stream of its RPC requests goes to stdin, and the replies come on stdout.
const fs = require("fs");
const path = require("path");
const vm = require("vm");

const folder = process.argv[2];
const read = (name) => fs.readFileSync(path.join(folder, path.basename(name)));
const worker = {
  ...{ TextDecoder, TextEncoder, performance, crypto, setTimeout },
  WorkerGlobalScope: class {},
  location: { href: "http://localhost/" },
  console: { log: console.error, warn: console.error, error: console.error },
  XMLHttpRequest: class {
    open(_, url) {
      this.response = read(url);
    }
    send() {}
  },
};
worker.self = worker;
vm.runInNewContext(read("engine_bundle.js").toString(), worker);

// It is ready once the event loop has run dry.
process.once("beforeExit", () => {
  const port = { postMessage: (reply) => process.stdout.write(reply) };
  worker.onmessage({ data: port });
  port.onmessage({ data: new (vm.runInContext("Uint8Array", worker))(fs.readFileSync(0)) });
});
