// `collect-url` in a page with no bundler, and an endpoint that only stores what it gets.

import assert from "node:assert/strict";
import { mkdirSync, writeFileSync } from "node:fs";
import { buffer } from "node:stream/consumers";
import { finished, reported, serve, tool } from "./common.mjs";

export async function checkPosts(browser, name) {
  const folder = `${name}-posts`;
  mkdirSync(folder);
  let [isDown, stored] = [true, 0];
  const url = await serve("plain", async (request, response) => {
    const status = isDown ? 503 : 204;
    assert.equal(request.url, "/profiles");
    const body = await buffer(request).catch(() => null);
    for (const copy of body && status === 204 ? ["a", "b"] : [])
      writeFileSync(`${folder}/${copy}${stored++}.iprof`, body);
    response.writeHead(status).end();
  });
  const maps = ["lines", "time"].flatMap((module) => ["--symbols", `plain/${module}.wasm.symbols.json`]);
  const expect = (runs, lines, inputs = [folder]) =>
    reported([...inputs, ...maps], { named: runs, time: runs, trace: runs, lines: runs + lines });

  // What the first page does arrives only because the second one sends it again.
  const tab = await browser.open(url);
  await finished(tab, "ready");
  await tab.evaluate("run()");
  await tab.reload();
  await finished(tab, "ready");
  isDown = false;
  await tab.evaluate("run()");
  await expect(2, 5);

  await tab.evaluate("run(); instrument['time.wasm'].reset(); run()");
  await tab.close();
  await expect(4, 6);

  // The posts that a sum holds are not counted again beside it.
  assert.equal(tool(["merge", folder, "-o", `${name}.iprof`]).status, 0);
  await expect(4, 6, [`${name}.iprof`]);
  await expect(4, 6, [folder, `${name}.iprof`]);
  const { stdout } = tool(["report", `${name}.iprof`, ...maps, "--format", "json", "--used"]);
  const functions = JSON.parse(stdout).functions;
  assert.equal(typeof functions.find((row) => row.name === "time").total_ns, "number");
  assert(!functions.some((row) => row.name === "silent"));
}
