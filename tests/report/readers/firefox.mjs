// Uses `small.html` in Firefox, and prints what each step shows. Playwright cannot drive a stock Firefox, so a page
// holds the report in a frame and sends it events.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { resolve } from "node:path";

/** Runs in the page. */
async function drive() {
  const frame = document.createElement("iframe");
  const next = (target, event) => new Promise((done) => target.addEventListener(event, done, { once: true }));
  const find = (selector) => frame.contentDocument.querySelector(selector);
  const calls = () => [...frame.contentDocument.querySelectorAll("#lines .calls")].map((cell) => cell.textContent);
  const press = (selector, key) => find(selector).dispatchEvent(new frame.contentWindow.KeyboardEvent("keydown", { key }));
  Object.assign(frame, { src: "small.html", width: 375, height: 800 });
  await next(document.body.appendChild(frame), "load");
  const root = frame.contentDocument.documentElement;
  const seen = { fits: root.scrollWidth <= root.clientWidth && find("th.name").offsetWidth >= 240, opened: calls() };

  find("#search").value = "id?e";
  find("#search").dispatchEvent(new Event("input"));
  frame.contentWindow.location.reload();
  await next(frame, "load");
  seen.reloaded = [find("#search").value, calls()];
  frame.contentWindow.history.back();
  await next(frame.contentWindow, "popstate");
  seen.back = [find("#search").value, calls()];

  press("#treemap", "Enter");
  seen.zoomed = calls();
  press("#treemap", "Backspace");
  press("#scroller", "End");
  press("#scroller", "Enter");
  seen.details = find("#details-name").textContent;
  return seen;
}

const page = `<body><script type="module">
const seen = await (${drive})().catch((error) => String(error));
await fetch("seen", { method: "POST", body: JSON.stringify(seen) });
</script>`;
const server = createServer(async (request, response) => {
  if (request.method !== "POST") return response.writeHead(200, { "content-type": "text/html" }).end(request.url === "/small.html" ? readFileSync("small.html") : page);
  for await (const chunk of request) process.stdout.write(chunk);
  firefox.kill();
});
await once(server.listen(0, "127.0.0.1"), "listening");

mkdirSync("firefox");
const flags = ["--headless", "--no-remote", "--profile", "firefox", `http://127.0.0.1:${server.address().port}/`];
const firefox = spawn("firefox-esr", flags, { env: { ...process.env, HOME: resolve("firefox") }, stdio: "ignore", timeout: 180_000 });
await once(firefox, "exit");
server.close();
server.closeAllConnections();
