/* global harmless, lastReport, report, textOf */

// pi does not tell extensions whether it will retry an error, so a failure waits out pi's default back-off.
const RETRY_DELAYS_MS = [2000, 4000, 8000];
const RETRY_MARGIN_MS = 500;

export default function (pi) {
  let session = {};
  let failure;
  let failures = 0;
  let timer;

  const tell = (event, fields) => report(event, { ...session, ...fields });
  const on = (event, handler) => pi.on(event, harmless(handler));

  function reportFailure() {
    clearTimeout(timer);
    if (failure) tell("Failed", { reason: failure });
    [failure, failures] = [undefined, 0];
  }

  function awaitRetry() {
    clearTimeout(timer);
    timer = setTimeout(reportFailure, (RETRY_DELAYS_MS[failures - 1] ?? 0) + RETRY_MARGIN_MS).unref();
  }

  on("session_start", (_, context) => {
    session = { session_id: context.sessionManager.getSessionId(), cwd: context.cwd };
    tell("SessionStart");
  });
  on("input", ({ text }) => {
    reportFailure();
    tell("UserPromptSubmit", { prompt: text });
  });
  on("agent_start", () => {
    clearTimeout(timer);
    failure = undefined;
    tell("Working");
  });
  on("agent_end", ({ messages }) => {
    const last = messages.findLast((message) => message.role === "assistant");
    if (last?.stopReason === "error") {
      [failure, failures] = [last.errorMessage || "pi gave no reason.", failures + 1];
      return awaitRetry();
    }
    failures = 0;
    if (last?.stopReason === "aborted") tell("Interrupted");
    else tell("Stop", { last_assistant_message: textOf(last?.content ?? []) });
  });
  // A conversation that grew too long is compacted, and then tried again.
  on("session_before_compact", () => clearTimeout(timer));
  on("session_compact", () => failure && awaitRetry());

  const onShutdown = harmless(({ reason }) => {
    reportFailure();
    tell("SessionEnd", { reason });
  });
  // The next session loads this file anew, and its events must not overtake these.
  pi.on("session_shutdown", (event) => onShutdown(event).then(() => lastReport).then(() => {}));
}
