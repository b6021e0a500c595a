// Uses HTML reports in Chromium as a person would. `small.html` is of a trace with hostile names, `unused.html`,
// `limited.html` and `changes.html` of the same with flags, `timed.html` of the `time` probe, and
// `large.html` of 75,000 functions.

import assert from "node:assert/strict";
import { usePage } from "./browser.mjs";

const [label, ...names] = process.argv.slice(2);

await usePage(async ({ page, open, texts }) => {
  const column = (selector) => texts(`#lines ${selector}`);
  const nextFrame = () => page.evaluate(() => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve))));
  const style = (selector) => page.locator(selector).evaluate((node) => getComputedStyle(node).backgroundColor);
  const press = async (...keys) => {
    for (const key of keys) await page.keyboard.press(key);
  };

  async function tooltipAt(canvas, across, y) {
    const { width } = await page.locator(canvas).boundingBox();
    await page.hover(canvas, { position: { x: across * width, y } });
    return texts("#tooltip:visible > *");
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
    }, await style(".legend .never_ran"));
  }

  await open("small.html");
  assert.deepEqual(await column(".name"), [...names, "idle"]);
  assert.deepEqual(await column(".label"), ["app", label, label, "spare"]);
  assert.deepEqual(await column(".calls"), ["1", "3", "2", "never ran"]);
  assert.deepEqual(await column(".source"), ["src/main.rs:12", "", "", ""]);

  // `idle` has 400 of the 1,000 bytes.
  assert.ok(Math.abs((await unusedShare()) - 0.4) < 0.02);
  const light = await style("body");
  await page.emulateMedia({ colorScheme: "dark" });
  assert.notEqual(await style("body"), light);
  assert.ok(Math.abs((await unusedShare()) - 0.4) < 0.02);
  await page.click("#theme");
  assert.equal(await style("body"), light);

  // Zooming the treemap filters the table, also by a double click, and a click in it leaves the search alone.
  assert.deepEqual((await tooltipAt("#treemap", 0.02, 8)).slice(0, 3), [label, "5 calls · 500 B", "2 of 2 functions ran"]);
  await page.dblclick("#treemap", { position: { x: 20, y: 100 } });
  assert.equal(await unusedShare(), 0);
  assert.deepEqual([await column(".name"), await page.isHidden("#details")], [names.slice(1), true]);
  await page.click("#treemap", { position: { x: 20, y: 100 } });
  assert.deepEqual([await page.textContent("#details-name"), await page.inputValue("#search")], [names[2], ""]);
  assert.deepEqual(await texts("#details li > *"), [names[1], "1 call · 7.0 ms", names[0], "1 call · 6.0 ms", names[1], "1 call · 4.0 ms"]);
  assert.equal(await page.locator("img, b:not(#tooltip b), script:not([type])").count(), 0);

  // A zoomed flame graph keeps every caller.
  await page.click("text=Find in the flame graph");
  assert.deepEqual((await tooltipAt("#flame", 0.9, 8)).slice(0, 2), [names[0], "107.0 ms (100.0%) in 1 call"]);
  assert.deepEqual((await tooltipAt("#flame", 0.9, 65)).slice(0, 2), [names[2], "7.0 ms (6.5%) in 1 call"]);

  // A reload keeps the view, and Back undoes it step by step. Typing is one step.
  await page.click("th.name");
  await page.locator("#search").pressSequentially("=1+2");
  const shown = async () => [await column(".name"), await page.inputValue("#search"), await page.inputValue("#label"), await style("body")];
  assert.deepEqual(await shown(), [[names[1]], "=1+2", label, light]);
  await page.reload();
  assert.deepEqual(await shown(), [[names[1]], "=1+2", label, light]);
  assert.ok((await page.isVisible("#flame-back")) && (await page.isVisible("#details")));
  await page.goBack();
  assert.deepEqual(await shown(), [[names[2], names[1]], "", label, light]);
  await page.goForward();
  await page.goto("about:blank");
  await page.goBack();
  assert.deepEqual(await shown(), [[names[1]], "=1+2", label, light]);

  // Under a search, a label sums what matches and keeps its own status.
  await page.selectOption("#rows", "labels");
  assert.deepEqual([await column(".calls"), await column(".name small")], [["3"], ["1 of 2 match"]]);
  await open("small.html#rows=labels&status=never_ran&sort=nonsense&frame=99&function=x");
  assert.deepEqual(await column(".name"), ["spare"]);

  // The keyboard alone.
  await open("small.html");
  await page.focus("#treemap");
  await press("ArrowRight", "ArrowLeft", "Enter");
  assert.equal(await page.inputValue("#label"), label);
  await press("Backspace", "Tab", "ArrowDown");
  assert.equal(await page.inputValue("#label"), "");
  assert.deepEqual((await texts("#tooltip:visible > *")).slice(0, 2), [names[1], "40.0 ms (37.4%) in 1 call"]);
  await page.focus("#scroller");
  await press("End", "ArrowUp", "Enter");
  assert.equal(await page.textContent("#details-name"), names[2]);
  await press("Escape", "ArrowDown", "Enter");
  assert.equal(await page.textContent("#details-name"), "idle");

  // A narrow window keeps every column, and only the table scrolls sideways.
  for (const width of [375, 700, 1024]) {
    await page.setViewportSize({ width, height: 800 });
    for (const rows of ["labels", "functions"]) {
      await open(`small.html#rows=${rows}`);
      assert.ok((await page.locator("th.name").boundingBox()).width >= 240);
      assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
    }
    const [cell, number] = await Promise.all(["td.source", "td.source .whole"].map((it) => page.locator(it).first().boundingBox()));
    assert.ok((await page.isVisible("th.label")) && number.x + number.width <= cell.x + cell.width);
  }

  const figures = await texts("#figures dd");
  await open("unused.html");
  assert.deepEqual(await texts("#figures dd"), figures);
  assert.match(await page.textContent("#caveats"), /^Filtered by `--unused` to 1 function/);
  await open("limited.html");
  assert.deepEqual(await column(".name"), ["idle", names[2]]);
  await page.click("#show-all");
  assert.equal((await column(".name")).length, 4);

  await open("changes.html");
  assert.deepEqual(await texts("#changes h3"), ["Newly ran: 1", "Changed most: 2"]);
  assert.deepEqual(await texts("#changes table:last-child tr:last-child td"), ["+2", "1", "3", "+27.0 ms", "10.0 ms", "37.0 ms", names[1]]);
  assert.equal((await tooltipAt("#flame", 0.9, 8))[2], "−93.0 ms from 200.0 ms in the old run");
  assert.equal((await tooltipAt("#flame", 0.1, 28))[2], "+30.0 ms from 10.0 ms in the old run");

  await open("timed.html");
  assert.deepEqual([await column(".total"), await column(".max")], [["~10.0 µs", "14.0 µs", "17.0 µs", ""], ["≥2 ns", "3.8 µs", "", ""]]);
  await page.click("th.max");
  await page.click("#lines tr");
  assert.deepEqual(await texts(".percentiles dd"), ["100 ns", "120 ns", "120 ns", "3.8 µs"]);
  const bars = await page.locator(".histogram [role]").evaluateAll((all) => all.map((bar) => bar.ariaLabel));
  assert.deepEqual(bars, ["96 ns to 112 ns: 85 calls (85.0%)", "112 ns to 128 ns: 14 calls (14.0%)", "3.6 µs to 4.1 µs: 1 call (1.0%)"]);
  await page.locator(".histogram [role]").last().focus();
  assert.equal(await page.textContent(".reading"), bars[2]);
  assert.deepEqual(await texts("#details li > *"), ["main", "100 calls · 14.0 µs", "hash", "4,000 calls · ~8.0 µs"]);
  await page.click("#details >> text=hash");
  await page.click("text=Find in the flame graph");
  assert.deepEqual((await tooltipAt("#flame", 0.9, 46)).slice(0, 2), ["hash", "~8.0 µs (47.1%) in 4,000 calls"]);

  await open("large.html");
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
  for (const [search, found] of [["F7499 m4", /^11 functions · 72.2 MiB/], ["std::map<…>::operator[](…)", /^1 function /], ["m4?::*7499", /^7 functions/]]) {
    await page.fill("#search", search);
    assert.match(await page.textContent("#matches"), found);
  }
});
