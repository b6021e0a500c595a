// A logger and hooks that note what they are told, by the names in a module's symbol map.

import { existsSync, readFileSync } from "node:fs";

export function watch(module) {
  const map = `${module}.symbols.json`;
  const functions = existsSync(map) ? JSON.parse(readFileSync(map, "utf8")).functions : [];
  const counts = { logged: [], entered: [], exited: [] };
  const labels = new Map();
  const note = (counter) => (id, label) => {
    counter[id] = (counter[id] ?? 0) + 1;
    if (counter[id] === 1) labels.set(id, label);
  };
  return {
    env: {
      log_execution: note(counts.logged),
      __cyg_profile_func_enter: note(counts.entered),
      __cyg_profile_func_exit: note(counts.exited),
    },
    seen(readLabel = Number) {
      const seen = { logged: {}, entered: {}, exited: {}, labels: {} };
      for (const { id, name } of functions) {
        for (const [kind, counter] of Object.entries(counts)) {
          if (counter[id]) seen[kind][name] = (seen[kind][name] ?? 0) + counter[id];
        }
        if (labels.has(id)) seen.labels[name] = readLabel(labels.get(id));
      }
      return seen;
    },
  };
}
