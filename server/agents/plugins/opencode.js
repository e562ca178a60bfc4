/* global harmless, report, textOf */

export const Agenthost = async (context) => {
  /** Each subagent's session, with the session that started it. */
  const parents = new Map();
  /** The open questions, oldest first. OpenCode shows one at a time. */
  const questions = new Map();
  /** The session that was prompted last. Others may run on behind it. */
  let session;
  let turn;

  const tell = (event, fields) => report(event, { session_id: session, cwd: context?.directory, ...fields });
  const isOurs = (id) => id === session || (parents.has(id) && isOurs(parents.get(id)));

  function ask(id, message) {
    questions.set(id, message);
    if (questions.size === 1) tell("PermissionRequest", { message });
  }

  function answer(id, refused) {
    const [shown] = questions.keys();
    if (!questions.delete(id)) return;
    if (turn) turn.refused = refused;
    if (id !== shown) return;
    tell("Answered");
    const [message] = questions.values();
    if (message) tell("PermissionRequest", { message });
  }

  function endTurn() {
    const { error, refused, reply } = turn;
    turn = undefined;
    questions.clear();
    if (error?.name === "MessageAbortedError" || (refused && !error)) tell("Interrupted");
    else if (error) tell("Failed", { reason: error.data?.message ?? error.name });
    else tell("Stop", { last_assistant_message: reply });
  }

  function onOwnEvent(type, { status, part, error }) {
    if (type === "session.status" && status.type !== "idle") {
      if (!turn) tell("Working");
      turn = { ...turn, busy: true };
    } else if (type === "session.idle" && turn?.busy) {
      // After an error it comes twice, and the second must not end the next turn.
      endTurn();
    } else if (type === "session.error" && turn) {
      turn.error = error;
      if (!turn.busy) endTurn();
    } else if (type === "message.part.updated" && turn?.busy) {
      // A new step means that it got over an error or a refusal.
      if (part.type === "step-start") turn = { busy: true };
      if (part.type === "text" && part.time?.end) turn.reply = part.text;
    }
  }

  function onEvent({ event: { type, properties } }) {
    const { sessionID, id, requestID, info } = properties;
    if (/^session\.(created|updated)$/.test(type) && info.parentID) parents.set(info.id, info.parentID);
    if (!session || !isOurs(sessionID)) return;
    if (type === "permission.asked") {
      ask(id, `${properties.permission}: ${properties.metadata?.command ?? properties.patterns?.join(", ")}`);
    } else if (type === "question.asked") {
      ask(id, properties.questions[0].question);
    } else if (/^(permission|question)\.(replied|rejected)$/.test(type)) {
      answer(requestID, type === "question.rejected" || properties.reply === "reject");
    } else if (sessionID === session) {
      onOwnEvent(type, properties);
    }
  }

  function onPrompt({ sessionID }, { parts }) {
    if (parents.has(sessionID)) return;
    if (sessionID !== session) {
      [session, turn] = [sessionID, undefined];
      questions.clear();
    }
    turn ??= {};
    tell("UserPromptSubmit", { prompt: textOf(parts) });
  }

  tell("SessionStart");
  return { event: harmless(onEvent), "chat.message": harmless(onPrompt) };
};
