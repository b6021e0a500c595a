import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync, statSync } from "node:fs";
import { createServer } from "node:http";
import { extname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";

const TYPES = {
  ".html": "text/html",
  ".js": "text/javascript",
  ".mjs": "text/javascript",
  ".wasm": "application/wasm",
};

export const tool = (args, cwd) => spawnSync("cargo-instrument", args, { cwd, encoding: "utf8", maxBuffer: Infinity });

/** Serves a folder on the loopback interface, and gives each POST to `receive`. */
export async function serve(folder, receive) {
  const server = createServer((request, response) => {
    if (request.method === "POST") return receive(request, response);
    const path = join(folder, request.url.replace(/\/$/, "/index.html"));
    if (!statSync(path, { throwIfNoEntry: false })) return response.writeHead(404).end();
    response.writeHead(200, { "content-type": TYPES[extname(path)] }).end(readFileSync(path));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `http://127.0.0.1:${server.address().port}/`;
}

/** Waits for what `read` gives to be as expected. */
async function eventually(read, expected) {
  const deadline = Date.now() + 60_000;
  let found;
  while (!isDeepStrictEqual((found = await read()), expected) && Date.now() < deadline) await sleep(400);
  assert.deepEqual(found, expected);
}

/** Waits until `report` shows exactly these calls of these functions. */
export function reported(args, expected, cwd) {
  return eventually(() => {
    const { stdout, stderr } = tool(["report", ...args, "--used", "--format", "json"], cwd);
    if (stderr) return stderr;
    const calls = {};
    for (const { name, calls: count } of JSON.parse(stdout).functions)
      if (name in expected) calls[name] = (calls[name] ?? 0) + count;
    return calls;
  }, expected);
}

/** Waits for the page to finish its work, and checks the result. */
export const finished = (tab, result) => eventually(() => tab.evaluate("document.title"), result);
