// Calls `run` of out.wasm in a page and in its worker, and saves their profile as NAME.iprof: browse.mjs firefox|chromium

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { resolve } from "node:path";
import { buffer } from "node:stream/consumers";
import { launch } from "../chromium.mjs";

const name = process.argv[2];
const run = `import { gather, profile } from "./out.wasm.mjs";
  (await WebAssembly.instantiateStreaming(fetch("out.wasm"))).instance.exports.run();`;
const page = `<script type="module">${run}
  await new Promise((done) => (new Worker("worker.mjs", { type: "module" }).onmessage = done));
  while ((await gather()) === 0);
  await fetch("profile", { method: "POST", body: profile() });
</script>`;
const files = {
  "/": ["text/html", page],
  "/worker.mjs": ["text/javascript", `${run} postMessage("done");`],
  "/out.wasm.mjs": ["text/javascript", readFileSync("out.wasm.mjs")],
  "/out.wasm": ["application/wasm", readFileSync("out.wasm")],
};
const server = createServer(async (request, response) => {
  if (request.method === "POST") server.emit("profile", await buffer(request));
  const [type, body] = files[request.url] ?? ["text/plain", ""];
  response.writeHead(200, { "content-type": type }).end(body);
});
await once(server.listen(0, "127.0.0.1"), "listening");
const url = `http://127.0.0.1:${server.address().port}/`;
const posted = once(server, "profile", { signal: AbortSignal.timeout(180_000) });

/** Each opens the page, and gives the function that closes the browser. */
const browsers = {
  firefox() {
    mkdirSync("firefox");
    const options = { env: { ...process.env, HOME: resolve("firefox") }, stdio: "ignore" };
    const firefox = spawn("firefox-esr", ["--headless", "--no-remote", "--profile", "firefox", url], options);
    return () => (firefox.kill(), once(firefox, "exit"));
  },
  async chromium() {
    const chromium = await launch();
    await (await chromium.newPage()).goto(url);
    return () => chromium.close();
  },
};
const close = await browsers[name]();
try {
  writeFileSync(`${name}.iprof`, (await posted)[0]);
} finally {
  await close();
}
process.exit();
