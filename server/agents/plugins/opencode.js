/* global Notes, OpenQuestions, harmless, report, stepTokens, takeRequests, textOf */

export const Agenthost = async (context) => {
  /** Each subagent's session, with the session that started it. */
  const parents = new Map();
  const questions = new OpenQuestions();
  /** The tool and the input of each call that is under way, by its id. */
  const calls = new Map();
  const noted = new Set();
  /** The session that was prompted last. Others may run on behind it. */
  let session;
  let turn;
  /** The id of the text that is being written, which a delta does not tell from reasoning. */
  let writing;
  let model;

  const about = () => ({ session_id: session, cwd: context?.directory });
  const notes = new Notes(about);
  const tell = (event, fields) => report(event, { ...about(), ...fields });
  const isOurs = (id) => id === session || (parents.has(id) && isOurs(parents.get(id)));

  /** The client has no method for these routes. Without its transport, the dialog is left to keys. */
  const transport = context?.client?._client;
  const post = (url, body) => Promise.resolve(transport.post({ url, body })).catch(() => {});

  function ask(kind, { id, sessionID, tool, permission, patterns, always, metadata, questions: fields }) {
    const call = calls.get(tool?.callID) ?? { tool_name: permission ?? kind, tool_input: metadata };
    const message = fields?.[0].question ?? `${permission}: ${patterns?.join(", ")}`;
    const told = { ...call, request_id: id, permission, always, questions: fields, message };
    const payload = transport?.post && { ...about(), ...told };
    if (calls.has(tool?.callID)) noteCall(tool.callID, call, sessionID);
    notes.flush();
    questions.ask({ id, kind, sessionID }, payload, (answer) => {
      if (kind === "permission") post(`/permission/${id}/reply`, answer);
      else post(`/question/${id}/${answer.answers ? "reply" : "reject"}`, answer.answers && answer);
    });
    if (!payload) tell("PermissionRequest", told);
  }

  function close(id, refused) {
    if (!questions.close(id, refused)) return;
    if (turn) turn.refused ||= refused;
    tell("Answered", { request_id: id });
  }

  function forgetCalls() {
    questions.forget();
    calls.clear();
    noted.clear();
  }

  function endTurn() {
    const { error, refused, reply } = turn;
    turn = undefined;
    forgetCalls();
    const told = notes.take(true);
    if (error?.name === "MessageAbortedError" || (refused && !error)) tell("Interrupted", told);
    else if (error) tell("Failed", { reason: error.data?.message ?? error.name, status: error.data?.statusCode, ...told });
    else tell("Stop", { last_assistant_message: reply, ...told });
  }

  function notePart({ id, type, sessionID, callID, tool, state, text, time, tokens, cost }) {
    const subagent = sessionID !== session;
    if (type === "step-finish") notes.usage(id, { ...stepTokens(tokens), model, subagent }, cost);
    // The prompt's parts have no time.
    if (type === "text" && time && !subagent) writing = time.end ? void notes.add("text", id, { text }) : id;
    if (type !== "tool" || state.status === "pending") return;
    noteCall(callID, { tool_name: tool, tool_input: state.input }, sessionID);
    if (state.status !== "running") notes.add("tool_finished", callID, { failed: state.status === "error", subagent });
  }

  /** A call can begin before the text above it has been published, so it is noted by its part or its question. */
  function noteCall(id, { tool_name: tool, tool_input: input }, sessionID) {
    if (!noted.has(id)) notes.add("tool_started", id, { tool, input, subagent: sessionID !== session });
    noted.add(id);
  }

  function note(type, { sessionID, part, partID, delta, status, info }) {
    if (type === "message.part.updated") notePart(part);
    if (sessionID !== session) return;
    if (type === "message.part.delta" && partID === writing) notes.piece(partID, delta);
    if (type === "message.updated") model = info.modelID ?? model;
    if (type === "session.updated" && !/^New session - /.test(info.title)) notes.add("title", "", { text: info.title });
    if (status?.type === "retry") notes.add("retrying", status.next, { text: status.message, at: status.next });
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
    const { sessionID, requestID, info } = properties;
    if (/^session\.(created|updated)$/.test(type) && info.parentID) parents.set(info.id, info.parentID);
    if (!session || !isOurs(sessionID)) return;
    if (turn) harmless(note)(type, properties);
    if (/^(permission|question)\.asked$/.test(type)) {
      ask(type.split(".")[0], properties);
    } else if (/^(permission|question)\.(replied|rejected)$/.test(type)) {
      close(requestID, type === "question.rejected" || properties.reply === "reject");
    } else if (sessionID === session) {
      onOwnEvent(type, properties);
    }
  }

  function onPrompt({ sessionID }, { parts }) {
    if (parents.has(sessionID)) return;
    if (sessionID !== session) {
      [session, turn] = [sessionID, undefined];
      forgetCalls();
    }
    turn ??= {};
    tell("UserPromptSubmit", { prompt: textOf(parts) });
  }

  function onCall({ tool, sessionID, callID }, { args }) {
    if (session && isOurs(sessionID)) calls.set(callID, { tool_name: tool, tool_input: args });
  }

  takeRequests({
    // Through the input box, which knows the session, agent and model that the person has chosen.
    prompt: ({ for_box: text }) => context.client.tui.appendPrompt({ body: { text } }).then(() => context.client.tui.submitPrompt()),
    // An abort would leave an open dialog on screen, and a rejection ends the turn too.
    interrupt() {
      const open = [...questions.values()];
      for (const { id, kind } of open) post(`/${kind}/${id}/${kind === "question" ? "reject" : "reply"}`, { reply: "reject" });
      return session && context.client.session.abort({ path: { id: session } });
    },
  });
  tell("SessionStart");
  return {
    event: harmless(onEvent),
    "chat.message": harmless(onPrompt),
    "tool.execute.before": harmless(onCall),
    "tool.execute.after": harmless(({ callID }) => calls.delete(callID)),
  };
};
