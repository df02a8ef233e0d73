import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["target/"] },
  js.configs.recommended,
  { files: ["crates/board/assets/*.js"], languageOptions: { globals: globals.browser } },
  // These run in Node, and hand some of their functions to a page.
  { files: ["**/browser/*.js"], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
  { files: ["**/e2e/node/*.js", "**/*.cjs"], languageOptions: { globals: globals.node } },
];
