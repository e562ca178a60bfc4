// For the agents' plugins in server/agents/plugins. They are joined into one file, and use each other's names.
import js from "@eslint/js";

const SHARED = "^(Notes|OpenQuestions|report|reportQuestion|setup|stepTokens|takeRequests|textOf)$";
const readonly = (names) => Object.fromEntries(names.map((name) => [name, "readonly"]));

export default [
  js.configs.recommended,
  {
    languageOptions: { globals: readonly(["clearTimeout", "process", "setImmediate", "setTimeout"]) },
    rules: { eqeqeq: "error", "no-unused-vars": ["error", { varsIgnorePattern: SHARED }] },
  },
];
