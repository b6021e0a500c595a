// Uses HTML reports in Chromium as a person would: `small.html`, of a trace with hostile names, `unused.html`, which is
// the same filtered, and `large.html`.

import assert from "node:assert/strict";
import { pathToFileURL } from "node:url";
import { launch } from "../../wasm/chromium.mjs";

const [label, ...names] = process.argv.slice(2);
const browser = await launch();
const page = await browser.newPage({ viewport: { width: 1280, height: 1400 }, offline: true });
const faults = [];
page.on("pageerror", (error) => faults.push(error.message));
page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
page.on("request", (request) => request.isNavigationRequest() || faults.push(request.url()));

const column = (selector) => page.locator(`#lines ${selector}`).allTextContents();
const nextFrame = () => page.evaluate(() => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve))));
const style = (selector) => page.locator(selector).evaluate((node) => getComputedStyle(node).backgroundColor);

async function tooltipAt(canvas, across, y) {
  const { width } = await page.locator(canvas).boundingBox();
  await page.hover(canvas, { position: { x: across * width, y } });
  return page.locator("#tooltip:visible > *").allTextContents();
}

/** The share of the treemap's coloured pixels that have the colour of the legend's "never ran". */
async function unusedShare() {
  await nextFrame();
  return page.locator("#treemap").evaluate((canvas, unused) => {
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    let [matching, coloured] = [0, 0];
    for (let at = 0; at < data.length; at += 4) {
      coloured += data[at + 3] === 255;
      matching += `rgb(${data[at]}, ${data[at + 1]}, ${data[at + 2]})` === unused;
    }
    return matching / coloured;
  }, await style(".legend .unused"));
}

try {
  await page.goto(pathToFileURL("small.html").href);
  assert.deepEqual(await column(".name"), [...names, "idle"]);
  assert.deepEqual(await column(".label"), ["app", label, label, "spare"]);
  assert.deepEqual(await column(".calls"), ["1", "3", "2", "never ran"]);
  assert.deepEqual(await column(".source"), ["src/main.rs:12", "", "", ""]);
  assert.equal(await page.locator("img, b, script:not([type])").count(), 0);

  // `idle` has 400 of the 1,000 bytes.
  assert.ok(Math.abs((await unusedShare()) - 0.4) < 0.02);
  const light = await style("body");
  await page.emulateMedia({ colorScheme: "dark" });
  assert.notEqual(await style("body"), light);
  assert.ok(Math.abs((await unusedShare()) - 0.4) < 0.02);
  await page.click("#theme");
  assert.equal(await style("body"), light);

  assert.deepEqual((await tooltipAt("#treemap", 0.02, 8)).slice(0, 3), [label, "5 calls · 500 B", "2 of 2 functions ran"]);
  await page.click("#treemap", { position: { x: 20, y: 100 } });
  assert.equal(await unusedShare(), 0);
  await page.click("#treemap-back");

  assert.deepEqual((await tooltipAt("#flame", 0.9, 8)).slice(0, 2), [names[0], "107.0 ms (100.0%) in 1 call"]);
  assert.deepEqual(await tooltipAt("#flame", 0.9, 28), []);
  await page.click("#flame", { position: { x: 20, y: 28 } });
  assert.deepEqual((await tooltipAt("#flame", 0.9, 28)).slice(0, 2), [names[1], "40.0 ms (37.4%) in 1 call"]);

  await page.selectOption("#rows", "labels");
  await page.selectOption("#status", "unused");
  assert.deepEqual(await column(".name"), ["spare"]);

  const figures = await page.locator("#figures dd").allTextContents();
  await page.goto(pathToFileURL("unused.html").href);
  assert.deepEqual(await page.locator("#figures dd").allTextContents(), figures);
  assert.match(await page.textContent("#caveats"), /^Filtered by `--unused` to 1 function/);

  await page.goto(pathToFileURL("large.html").href);
  assert.ok(await page.isHidden("#flame"));
  assert.match(await page.textContent("#matches"), /^75,000 functions/);
  assert.equal((await column(".name"))[0], "m49::f74999");
  assert.ok((await page.locator("*").count()) < 500, "only the rows in view exist");
  await page.locator("#scroller").evaluate((scroller) => scroller.scrollTo(0, scroller.scrollHeight));
  await nextFrame();
  assert.equal((await column(".name")).at(-1), "m0::f0");
  await page.click("th.calls");
  assert.equal((await column(".name"))[0], "m0::f0");
  assert.deepEqual((await column(".name span")).slice(2, 4), ["std::map<…>", "::operator[](…)"]);
  await page.fill("#search", "F7499 m4");
  assert.equal(await page.textContent("#matches"), "11 functions · 72.2 MiB");
  assert.deepEqual(faults, []);
} finally {
  await browser.close();
}
