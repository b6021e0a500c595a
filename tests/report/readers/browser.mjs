// Opens HTML reports in Chromium, with no network.

import assert from "node:assert/strict";
import { pathToFileURL } from "node:url";
import { launch } from "../../wasm/chromium.mjs";

/** Gives `use` a page. It is a fault if that page logs an error or asks for any other file. */
export async function usePage(use) {
  const browser = await launch();
  try {
    const page = await browser.newPage({ viewport: { width: 1280, height: 1400 }, offline: true });
    const faults = [];
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
    page.on("request", (request) => request.isNavigationRequest() || faults.push(request.url()));
    const open = async (link) => {
      await page.goto("about:blank");
      await page.goto(new URL(link, pathToFileURL("./")).href);
      assert.deepEqual(faults, []);
    };
    await use({ page, open, texts: (selector) => page.locator(selector).allTextContents() });
    assert.deepEqual(faults, []);
  } finally {
    await browser.close();
  }
}
