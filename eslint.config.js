import js from "@eslint/js";
import globals from "globals";

export default [
  // The crate's folder holds links to templates/ and rules/, and the rest is generated.
  { ignores: ["cargo-instrument/", "**/target/", "examples/*/pkg/"] },
  js.configs.recommended,
  {
    languageOptions: { globals: { ...globals.browser, ...globals.nodeBuiltin } },
    linterOptions: { reportUnusedDisableDirectives: "error" },
    rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" },
  },
  { files: ["**/*.cjs"], languageOptions: { globals: globals.commonjs } },
];
