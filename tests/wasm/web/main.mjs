// Runs in a folder that tests/wasm/web.rs has prepared. Each browser is started once for all the checks.

import { chromium, firefox } from "./browsers.mjs";
import { checkReceiver, checkVite, checkWebpack } from "./bundlers.mjs";
import { checkPosts } from "./posts.mjs";

const browsers = await Promise.all([chromium(), firefox()]);
try {
  await checkPosts(browsers[0], "chromium");
  await checkPosts(browsers[1], "firefox");
  await checkWebpack(browsers);
  await checkReceiver();
  await checkVite(browsers);
} finally {
  await Promise.all(browsers.map((browser) => browser.close()));
}
process.exit();
