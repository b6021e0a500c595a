// For a module with shared memory: has each of emscripten's threads load this loader before the glue. They are known by
// the mark that emscripten gives them, and every other worker is left alone.

import { namespace } from "./build.mjs";
import { host, policy } from "./files.mjs";

const THREAD_MARK = "em-pthread";
const quote = JSON.stringify;
const loader = quote(import.meta.url);

/**
 * Has `start` give the arguments for each of those threads that `owner.Worker` makes.
 * @param {any} owner
 * @param {string} option The one that holds the mark.
 * @param {(script: any, options: any) => unknown[]} start
 */
function redirect(owner, option, start) {
  // A bundler has made this file a part of the application, which is not for a thread to run.
  if (!new URL(import.meta.url).pathname.endsWith(namespace.slice(1))) return;
  owner.Worker &&= new Proxy(owner.Worker, {
    construct(target, args, newTarget) {
      const mark = args[1]?.[option];
      const isThread = typeof mark === "string" && mark.startsWith(THREAD_MARK);
      return Reflect.construct(target, isThread ? start(args[0], args[1]) : args, newTarget);
    },
  });
}

const builtin = host.process?.getBuiltinModule;
if (builtin) {
  redirect(builtin("node:worker_threads"), "workerData", (script, options) => {
    const url = script.href ?? builtin("node:url").pathToFileURL(script);
    // Deno and Bun keep a worker's first messages only while its static imports load.
    return [new URL(`data:text/javascript;base64,${btoa(`import ${loader};import ${quote(url)}`)}`), options];
  });
  // Deno lacks this, which serves glue that imports `Worker` by name.
  if (!host.Deno) builtin("node:module").syncBuiltinESMExports();
} else {
  // But for Chromium, browsers make a worker's requests on the page's main thread, which may be waiting for that worker.
  const mayDeadlock = !host.navigator?.userAgentData;
  policy.loadsFirst ||= mayDeadlock && !host.document;
  redirect(host, "name", (script, options) => {
    const url = quote(new URL(script, host.document?.baseURI ?? location.href));
    const glue = `${options.type === "module" ? "import" : "importScripts"}(${url})`;
    // The first messages arrive while the worker waits for the loader.
    const source =
      `{const early=[],hold=event=>(event.stopImmediatePropagation(),early.push(event));addEventListener("message",hold);` +
      `import(${loader}).then(it=>${mayDeadlock}&&it.load()).then(()=>${glue}).then(()=>{removeEventListener("message",hold);` +
      `for(const{data,ports}of early)dispatchEvent(new MessageEvent("message",{data,ports}))}).catch(reportError)}`;
    return [URL.createObjectURL(new Blob([source], { type: "text/javascript" })), options];
  });
}
