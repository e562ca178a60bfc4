import { expect, test } from "vitest";

import { plainWords } from "../src/components/words.js";

test.each([
  [
    "claude asks whether to trust the folder. If you do, set `trust_workspace`.",
    "claude asks whether to trust the folder.",
  ],
  [
    "It was not ready. Raise `timeout`, or run `agenthost doctor pi`.\nset `cwd`",
    "It was not ready. Run `agenthost doctor pi`.\nset `cwd`",
  ],
  ["The agent did not become free within `queue_timeout`.", "The agent did not become free in time."],
  ["The dialog is unknown. See it with `agenthost attach aht-1`.", "The dialog is unknown. See it in its terminal."],
  ['`name` is "echo", like an id. Choose another.', 'The name is "echo", like an id. Choose another.'],
])("%j is told as %j", (message, plain) => {
  expect(plainWords(message)).toBe(plain);
});
