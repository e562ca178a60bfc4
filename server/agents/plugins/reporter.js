// Written by agenthost. It reports what the agent does, and is idle outside a tracked terminal.
/* global HOOK_COMMAND */
import { spawn } from "node:child_process";

const MAX_QUEUED = 256;
const HOOK_TIMEOUT_MS = 60000;
let queued = 0;
let lastReport = Promise.resolve();

function runHook(payload) {
  return new Promise((resolve) => {
    const options = { stdio: ["pipe", "ignore", "ignore"], timeout: HOOK_TIMEOUT_MS };
    // The hook gives up within half a second, and a busy agent may write later than that, so the shell waits for it.
    const script = `payload=$(cat); printf %s "$payload" | ${HOOK_COMMAND} --pid ${process.pid}`;
    const hook = spawn("/bin/sh", ["-c", script], options);
    hook.on("error", resolve).on("exit", resolve);
    hook.stdin.on("error", () => {}).end(JSON.stringify(payload));
  });
}

/** Returns at once. Events reach the host one by one, in this order. */
function report(event, fields) {
  if (!process.env.AGENTHOST_TERMINAL_ID || queued >= MAX_QUEUED) return;
  queued += 1;
  lastReport = lastReport
    .then(() => runHook({ hook_event_name: event, ...fields }))
    .catch(() => {})
    .finally(() => (queued -= 1));
}

/** A handler that gives the agent neither an error nor a result. */
function harmless(handler) {
  return async (...given) => {
    try {
      handler(...given);
    } catch {
      // An event of an unknown shape goes unreported.
    }
  };
}

function textOf(parts) {
  return parts
    .filter((part) => part.type === "text" && !part.synthetic)
    .map((part) => part.text)
    .join("\n");
}
