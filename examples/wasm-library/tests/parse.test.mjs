import assert from "node:assert/strict";
import { test } from "node:test";
import library from "../pkg/wasm_library.js";

test("hours and minutes add up", () => {
  assert.equal(library.parse("1h30m"), 5400);
});

test("a number alone is seconds", () => {
  assert.equal(library.parse("45"), 45);
});
