// A classic worker, started as docs/shrink.md says.

const early = [];
onmessage = (event) => early.push(event);
import("./none.wasm.mjs").then(() => {
  onmessage = async ({ data }) => postMessage(await (await import("./split.mjs")).exercise(data));
  for (const { data, ports } of early) dispatchEvent(new MessageEvent("message", { data, ports }));
});
