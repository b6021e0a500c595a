// Does a job with an npm package's own glue and another module: the one that case.json names, after its loader.

import { at, isBrowser, read, report } from "./host.mjs";

const text = async (path) => new TextDecoder().decode(await read(path));
const { program, job, module, loader } = JSON.parse(await text("case.json"));
if (loader) await import(`./${module}.mjs`);
// sql.js names its database file from this.
Math.random = () => 0.5;
const locateFile = () => (isBrowser ? at(module).href : at(module).pathname);

/** Runs CommonJS source, which a page cannot import. */
async function commonJs(source) {
  const require = isBrowser ? () => globalThis : process.getBuiltinModule("node:module").createRequire(import.meta.url);
  const self = { exports: {} };
  const run = new (async () => {}).constructor("module", "exports", "require", "__dirname", "bytes", source);
  await run(self, self.exports, require, ".", await read(module));
  return self.exports;
}

const programs = {
  async sql() {
    const { Database } = await (await commonJs(await text("sql-wasm.js")))({ locateFile });
    if (job === "none") return;
    const database = new Database();
    if (job === "first") return database.exec("CREATE TABLE t(x); INSERT INTO t VALUES (1), (2); SELECT sum(x) FROM t");
    database.create_function("twice", (value) => 2 * value);
    database.run(`CREATE TABLE a(x, y); CREATE TABLE log(m); CREATE INDEX by_y ON a(y); INSERT INTO a VALUES (1, 'b');
      CREATE TRIGGER added AFTER INSERT ON a BEGIN INSERT INTO log VALUES (json_object('x', new.x)); END;
      INSERT INTO a VALUES (2, 'c'); ALTER TABLE a RENAME y TO z; VACUUM`);
    const query = "SELECT twice(x), sum(x) OVER (ORDER BY z), date('2020-01-31', '+1 month'), m FROM a, log";
    return [database.exec(query), database.export().length];
  },

  // The grammar is a side module, which calls the main module's functions.
  async treeSitter() {
    const { Language, Parser, Query } = await import("./web-tree-sitter.js");
    await Parser.init({ locateFile });
    if (job === "none") return;
    const language = await Language.load(new Uint8Array(await read("tree-sitter-javascript.wasm")));
    const parser = new Parser().setLanguage(language);
    if (job === "first") return parser.parse("let x = f(1, 2);").rootNode.toString();
    const { rootNode } = parser.parse("class A { b( { `x${1}` /re/ }\n a ? <b>t</b> : 1");
    const captures = new Query(language, '((identifier) @name (#match? @name "a"))').captures(rootNode);
    return [rootNode.toString(), captures.map(({ node }) => node.text)];
  },

  async swc() {
    // The glue ends by compiling the module without a promise, which Chromium refuses at this size.
    const [glue] = (await text("wasm.js")).split("const path = require('path')");
    const swc = await commonJs(`${glue} wasm = (await WebAssembly.instantiate(bytes, imports)).instance.exports;`);
    if (job === "none") return;
    const typeScript = { jsc: { parser: { syntax: "typescript" }, target: "es5" } };
    if (job === "first") return swc.transformSync("enum E { A } export class C<T> { async *f(a?: T) {} }", typeScript);
    const source = "function f(n, sum) { const unused = 1 + 2; for (let i = 0; i < n; i++) sum += i; return sum } f(1, 2)";
    const jsx = { jsc: { parser: { syntax: "ecmascript", jsx: true } }, module: { type: "commonjs" } };
    return [swc.minifySync(source, { compress: true, mangle: true }), await swc.transform("<a b={1}/>", jsx)];
  },
};
await report({ result: await programs[program]() });
