// Prints the seconds that sql.js takes for a heavy query with the given module: sql-query.mjs MODULE ROWS

import { readFileSync } from "node:fs";
import initSqlJs from "sql.js";

const QUERY = `
  WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ${Number(process.argv[3])})
  SELECT i % 1000 AS k, count(DISTINCT printf('%x', i * 7919 % 100003)), avg(i) FROM n GROUP BY k ORDER BY 2, 3`;

const calls = new Float64Array(1 << 16);
const log_execution = (id) => void calls[id]++;
const { Database } = await initSqlJs({
  instantiateWasm(imports, receive) {
    WebAssembly.instantiate(readFileSync(process.argv[2]), { ...imports, env: { log_execution } }).then(
      ({ instance, module }) => receive(instance, module),
    );
  },
});

const database = new Database();
// The first run has the engine optimise the hot functions.
database.exec(QUERY);
const start = performance.now();
database.exec(QUERY);
console.log((performance.now() - start) / 1000);
