/* global Notes, harmless, lastReport, report, takeRequests, textOf */

// An old pi does not tell extensions whether it will retry an error, so a failure waits out its default back-off.
const RETRY_DELAYS_MS = [2000, 4000, 8000];
const RETRY_MARGIN_MS = 500;
const NO_REASON = "pi gave no reason.";

export default function (pi) {
  let session = {};
  let failure;
  let failures = 0;
  let timer;
  /** The model's last message in the run that is under way, or null while it has none. */
  let last;

  /** Counts the model's messages, which have no ids. */
  let messages = 0;
  const notes = new Notes(() => session);

  const tell = (event, fields) => report(event, { ...session, ...fields });
  const tellEnd = (event, fields) => tell(event, { ...fields, ...notes.take(true) });
  const on = (event, handler) => pi.on(event, harmless(handler));

  function reportFailure() {
    clearTimeout(timer);
    if (failure) tellEnd("Failed", { reason: failure });
    [failure, failures] = [undefined, 0];
  }

  function awaitRetry() {
    clearTimeout(timer);
    timer = setTimeout(reportFailure, (RETRY_DELAYS_MS[failures - 1] ?? 0) + RETRY_MARGIN_MS).unref();
  }

  function endRun(isAborted) {
    const { stopReason, errorMessage, content } = last ?? {};
    last = undefined;
    if (isAborted || stopReason === "aborted") tellEnd("Interrupted");
    else if (stopReason === "error") tellEnd("Failed", { reason: errorMessage || NO_REASON });
    else tellEnd("Stop", { last_assistant_message: textOf(content ?? []) });
  }

  // It comes once no retry, compaction or extension has more to do. Every pi whose `on` returns a function has it.
  const settles = typeof on("agent_settled", ({ aborted }) => last !== undefined && endRun(aborted)) === "function";

  on("session_start", (_, context) => {
    session = { session_id: context.sessionManager.getSessionId(), cwd: context.cwd };
    // A prompt that meets a person's own is queued behind it, where it would otherwise be refused.
    takeRequests({
      prompt: ({ text }) => pi.sendUserMessage(text, { deliverAs: "followUp" }),
      interrupt: () => context.abort(),
    });
    tell("SessionStart");
  });
  on("input", ({ text }) => {
    reportFailure();
    tell("UserPromptSubmit", { prompt: text });
  });
  on("agent_start", () => {
    clearTimeout(timer);
    const error = failure ?? (last?.stopReason === "error" ? (last.errorMessage ?? NO_REASON) : undefined);
    if (error) notes.add("retrying", messages, { text: error });
    [failure, last] = [undefined, null];
    tell("Working");
  });
  on("agent_end", (event) => {
    last = event.messages.findLast((message) => message.role === "assistant") ?? null;
    if (settles) return;
    if (last?.stopReason === "error") {
      [failure, failures, last] = [last.errorMessage || NO_REASON, failures + 1, undefined];
      return awaitRetry();
    }
    failures = 0;
    endRun(false);
  });
  on("message_update", ({ assistantMessageEvent: { type, delta } }) => type === "text_delta" && notes.piece(messages, delta));
  on("message_end", ({ message: { role, content, usage, model } }) => {
    if (role !== "assistant") return;
    const { input, output, cacheRead, cacheWrite, cost } = usage;
    const text = content.map((part) => (part.type === "text" ? part.text : "")).join("");
    notes.add("text", messages, { text });
    notes.usage(messages++, { model, input, output, cache_read: cacheRead, cache_write: cacheWrite }, cost?.total);
  });
  on("tool_execution_start", ({ toolCallId, toolName, args }) => notes.add("tool_started", toolCallId, { tool: toolName, input: args }));
  on("tool_execution_end", ({ toolCallId, isError }) => notes.add("tool_finished", toolCallId, { failed: isError }));
  // Another extension asks something. Between turns the screen tells that.
  on("ui_prompt_start", ({ title }) => last !== undefined && tell("Dialog", { message: title, ...notes.take() }));
  on("ui_prompt_end", () => last !== undefined && tell("Answered"));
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
