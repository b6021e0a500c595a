// Reads the HTML reports of fixtures/game.cpp: `lines.html`, and `bare.html`, which was made with `--no-source`.

import assert from "node:assert/strict";
import { usePage } from "./browser.mjs";

await usePage(async ({ page, open, texts }) => {
  await open("lines.html");
  assert.deepEqual(await texts("#files .entry > :first-child"), ["src/", "game.cpp"]);
  assert.deepEqual(await texts("#line-2 td"), ["", "", "#include <cstdio>"]);
  assert.deepEqual((await texts("#line-13 td")).slice(0, 2), ["11", "3/4"]);
  assert.deepEqual(await texts("#line-19 td"), ["✗ 0", "", '    puts("<cheat> & \\"co\\""); // never']);

  await page.click("#lines tr:has-text('~11')");
  assert.match(await page.textContent("#details"), /about 10 calls · \d+ B · inlined in game::step/);
  await page.click("text=Show the source");
  await page.reload();
  assert.match(await page.textContent("#source-lines .wanted"), /void clamp/);

  await open("bare.html");
  assert.deepEqual(await texts("#line-14 td"), ["3", "", ""]);
  assert.match(await page.textContent("#file-missing"), /without source text/);
});
