// Uses examples/wasm-page in Chromium, and downloads its profile into its folder: page.mjs FOLDER…

import assert from "node:assert/strict";
import { join } from "node:path";
import { launch, serve } from "../chromium.mjs";

const browser = await launch();
try {
  for (const folder of process.argv.slice(2)) {
    const page = await browser.newPage();
    const errors = [];
    page.on("pageerror", (error) => errors.push(error));
    await page.goto(await serve(folder));

    const use = async () => {
      await page.evaluate(() => document.querySelectorAll("output").forEach((output) => (output.value = "")));
      await page.click("#greet");
      await page.click("#count");
      await page.getByText("Hello, world!").waitFor();
      await page.getByText("168").waitFor();
    };
    await use();
    await page.click("#reset");
    await use();

    // On a busy machine the worker may need longer than the page's own button waits.
    assert.equal(await page.evaluate(() => Object.values(globalThis.instrument)[0].gather(1500)), 1);
    const [download] = await Promise.all([page.waitForEvent("download"), page.click("#download")]);
    await download.saveAs(join(folder, download.suggestedFilename()));
    assert.deepEqual(errors, []);
  }
} finally {
  await browser.close();
}
