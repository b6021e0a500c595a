// Runs a query in the sql.js of the current folder, in Chromium, and saves what its loader then posts as `post`.

import { writeFileSync } from "node:fs";
import { launch, serve } from "../wasm/chromium.mjs";

const query =
  "create table t(a, b); insert into t values (1, 'x'), (2, 'y'); select sum(a) from t group by b order by 1";
writeFileSync(
  "index.html",
  `<script src="sql-wasm.js"></script>
   <script type="module">import "./sql-wasm.wasm.mjs"; new (await initSqlJs()).Database().exec("${query}");</script>`,
);
const browser = await launch();
const page = await browser.newPage();
const [request] = await Promise.all([page.waitForRequest("**/profiles"), page.goto(await serve("."))]);
writeFileSync("post", request.postDataBuffer());
await browser.close();
