// Runs a module of the current folder in a page, and prints what that posts to /result: visit.mjs firefox|chromium SCRIPT…

import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, readFileSync, renameSync } from "node:fs";
import { createServer } from "node:http";
import { extname, join, resolve } from "node:path";
import { text } from "node:stream/consumers";
import { TYPES, launch } from "../chromium.mjs";

const [name, ...scripts] = process.argv.slice(2);
// A page with shared memory must be isolated.
const HEADERS = { "cross-origin-opener-policy": "same-origin", "cross-origin-embedder-policy": "require-corp" };
const page = (script, next) => `<link rel="icon" href="data:,"><script type="module">
  await import(${JSON.stringify(`./${script}`)}).catch((error) =>
    fetch("/result", { method: "POST", body: JSON.stringify({ failed: error + "\\n" + error.stack }) }));
  location = "/?${next}";
</script>`;

let results = 0;
const server = createServer(async (request, response) => {
  const { pathname, search, searchParams } = new URL(request.url, "http://127.0.0.1");
  const path = join(".", pathname);
  const send = (status, type, body) => response.writeHead(status, { ...HEADERS, "content-type": type }).end(body);
  if (pathname === "/") {
    const position = Number(search.slice(1));
    return send(200, "text/html", position < scripts.length ? page(scripts[position], position + 1) : "");
  }
  if (request.method === "GET") {
    return existsSync(path) ? send(200, TYPES[extname(path)] ?? "text/plain", readFileSync(path)) : send(404, "text/plain");
  }
  if (pathname === "/rename") renameSync(searchParams.get("from"), searchParams.get("to"));
  else console.log(await text(request));
  send(200, "text/plain");
  if (pathname === "/result" && ++results === scripts.length) server.emit("done");
});
await once(server.listen(0, "127.0.0.1"), "listening");
const url = `http://127.0.0.1:${server.address().port}/`;
const done = once(server, "done", { signal: AbortSignal.timeout(180_000 * scripts.length) });

/** Each opens the page, and gives the function that closes the browser. */
const browsers = {
  firefox() {
    const home = resolve(mkdtempSync("firefox"));
    const options = { env: { ...process.env, HOME: home }, stdio: "ignore" };
    const firefox = spawn("firefox-esr", ["--headless", "--no-remote", "--profile", home, url], options);
    return () => (firefox.kill(), once(firefox, "exit"));
  },
  async chromium() {
    const chromium = await launch();
    await (await chromium.newPage()).goto(url, { waitUntil: "commit" });
    return () => chromium.close();
  },
};
const close = await browsers[name]();
try {
  await done;
} finally {
  await close();
}
process.exit();
