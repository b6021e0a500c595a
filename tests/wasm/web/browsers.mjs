// Chromium and Firefox behind one interface. Firefox is driven through WebDriver BiDi, which needs Node's WebSocket.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { createInterface } from "node:readline";
import { launch } from "../chromium.mjs";

export async function chromium() {
  const browser = await launch();
  const context = await browser.newContext();
  async function open(url) {
    const page = await context.newPage();
    page.on("pageerror", (error) => console.error(error));
    await page.goto(url);
    return { evaluate: (code) => page.evaluate(code), reload: () => page.reload(), close: () => page.close() };
  }
  return { open, close: () => browser.close() };
}

export async function firefox() {
  mkdirSync("firefox");
  writeFileSync(
    "firefox/user.js",
    'user_pref("fission.autostart", false); user_pref("dom.ipc.processPrelaunch.enabled", false);',
  );
  const args = ["--headless", "--no-remote", "--profile", "firefox", "--remote-debugging-port=0"];
  const child = spawn("firefox-esr", args, {
    env: { ...process.env, HOME: resolve("firefox") },
    stdio: ["ignore", "ignore", "pipe"],
  });
  process.on("exit", () => child.kill());
  let address;
  for await (const line of createInterface(child.stderr)) if ((address = line.match(/ws:\S+/)?.[0])) break;
  child.stderr.resume();
  const socket = new WebSocket(`${address}/session`);
  await once(socket, "open");
  const waiting = [];
  socket.onmessage = ({ data }) => waiting[JSON.parse(data).id]?.(JSON.parse(data));
  async function send(method, params) {
    const answer = await new Promise((done) =>
      socket.send(JSON.stringify({ id: waiting.push(done) - 1, method, params })),
    );
    const failure = answer.message ?? answer.result.exceptionDetails?.text;
    if (failure) throw new Error(`${method}: ${failure}`);
    return answer.result;
  }
  await send("session.new", { capabilities: {} });
  async function open(url) {
    const { context } = await send("browsingContext.create", { type: "tab" });
    await send("browsingContext.navigate", { context, url, wait: "complete" });
    return {
      evaluate: async (expression) =>
        (await send("script.evaluate", { expression, target: { context }, awaitPromise: true })).result.value,
      reload: () => send("browsingContext.reload", { context, wait: "complete" }),
      close: () => send("browsingContext.close", { context }),
    };
  }
  return { open, close: () => (socket.close(), child.kill(), once(child, "exit")) };
}
