// What the page shares with the package's components, beyond their public API.

export { useAction, useLive, useTypingGuard } from "../../src/components/hooks.js";
export { Button, Form, Problem } from "../../src/components/parts.js";
export * from "../../src/components/words.js";
export { CALL_TIMEOUT_MS } from "../../src/polling.js";
