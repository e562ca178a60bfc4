/* global Notes, OpenQuestions, harmless, report, stepTokens, takeRequests */

// This runs in OpenCode 2's terminal process. Its server may serve other terminals too and tells each of everything,
// so only the session that was prompted on this screen is followed.
function setup({ client, data, keymap, location, renderer, ui }) {
  /** Each subagent's session, with the session that started it. */
  const parents = new Map();
  /** The running tool calls, by id. */
  const calls = new Map();
  const questions = new OpenQuestions();
  let session;
  let turn;

  const about = () => ({ session_id: session, cwd: data.session.get(session)?.location?.directory ?? location?.directory });
  const notes = new Notes(about);
  const tell = (event, fields) => report(event, { ...about(), ...fields });
  const isOurs = (id) => id === session || (parents.has(id) && isOurs(parents.get(id)));
  const isShown = (id) => ui.router.current().sessionID === id;

  function ask(question, fields, give) {
    const send = (answer) => Promise.resolve(give(answer)).catch(() => {});
    notes.flush();
    questions.ask(question, { ...about(), request_id: question.id, ...fields }, send);
  }

  function askPermission({ id, sessionID, action, resources, save, source }) {
    const call = calls.get(source?.id) ?? { tool_name: action };
    const fields = { ...call, permission: action, always: save, message: `${action}: ${resources?.join(", ")}` };
    ask({ id, kind: "permission", sessionID }, fields, ({ reply, message }) =>
      data.session.permission.reply({ sessionID, requestID: id, decision: reply, message }),
    );
  }

  function askForm({ id, sessionID, title, fields, location }) {
    const isList = (field) => field.type === "multiselect";
    const valueOf = (field, label) => field.options?.find((option) => option.label === label)?.value ?? label;
    const asked = fields.map((field) => ({
      question: field.description ?? field.title ?? field.key,
      options: field.options,
      multiple: isList(field),
    }));
    const told = { tool_name: "question", questions: asked, message: asked[0]?.question ?? title };
    ask({ id, kind: "question", sessionID }, told, ({ answers }) => {
      if (!answers) return data.session.form.cancel({ sessionID, formID: id }, location);
      const filled = fields.map((field, at) => {
        const values = answers[at].map((label) => valueOf(field, label));
        return [field.key, isList(field) ? values : values[0]];
      });
      return data.session.form.reply({ sessionID, formID: id, answer: Object.fromEntries(filled) }, location);
    });
  }

  function close(id, refused) {
    if (questions.close(id, refused)) tell("Answered", { request_id: id });
  }

  function forgetCalls() {
    questions.forget();
    calls.clear();
  }

  function endTurn(event, fields) {
    forgetCalls();
    const told = notes.take(true);
    if (turn) tell(event, { ...fields, ...told });
    turn = undefined;
  }

  function onPrompt({ sessionID, item }) {
    if (item.type !== "user" || parents.has(sessionID) || !(sessionID === session || isShown(sessionID))) return;
    if (sessionID !== session) {
      [session, turn] = [sessionID, undefined];
      forgetCalls();
    }
    turn ??= {};
    tell("UserPromptSubmit", { prompt: item.payload.text });
  }

  /** Of the session and its subagents. */
  const onFamily = {
    "session.tool.input.started": ({ id, name }) => calls.set(id, { tool_name: name }),
    "session.tool.called": ({ id, input }) => calls.set(id, { ...calls.get(id), tool_input: input }),
    "session.tool.success": ({ id }) => calls.delete(id),
    "session.tool.failed": ({ id }) => calls.delete(id),
    "permission.asked": askPermission,
    "permission.replied": ({ requestID, reply }) => close(requestID, reply === "reject"),
    "form.created": ({ form }) => askForm(form),
    "form.replied": ({ id }) => close(id),
    "form.cancelled": ({ id }) => close(id),
  };

  function noteStep({ assistantMessageID, tokens, cost }, subagent) {
    if (tokens) notes.usage(assistantMessageID, { ...stepTokens(tokens), model: turn.model, subagent }, cost);
  }

  /** For the history, of the session and its subagents. */
  const onProgress = {
    "session.tool.called": ({ id, input }, subagent) => notes.add("tool_started", id, { tool: calls.get(id)?.tool_name, input, subagent }),
    "session.tool.success": ({ id }, subagent) => notes.add("tool_finished", id, { subagent }),
    "session.tool.failed": ({ id }, subagent) => notes.add("tool_finished", id, { failed: true, subagent }),
    "session.step.ended": noteStep,
    "session.step.failed": noteStep,
    "session.text.delta": ({ assistantMessageID: id, ordinal, delta }, subagent) => subagent || notes.piece(`${id} ${ordinal}`, delta),
    "session.text.ended": ({ assistantMessageID: id, ordinal, text }, subagent) => subagent || notes.add("text", `${id} ${ordinal}`, { text }),
    "session.retry.scheduled": ({ at, error }, subagent) => notes.add("retrying", at, { text: error?.message, at, subagent }),
    "session.renamed": ({ title }, subagent) => notes.add("title", "", { text: title, subagent }),
  };

  const onOwn = {
    "session.execution.started": () => {
      if (!turn) tell("Working");
      turn ??= {};
    },
    "session.step.started": ({ model }) => turn && Object.assign(turn, { reply: undefined, model: model?.id }),
    "session.text.ended": ({ text }) => turn && (turn.reply = text),
    "session.execution.succeeded": () => endTurn("Stop", { last_assistant_message: turn?.reply }),
    "session.execution.interrupted": () => endTurn("Interrupted"),
    "session.execution.failed": ({ error }) => endTurn("Failed", { reason: error?.message ?? error?.type, status: error?.status ?? error?.type }),
  };

  function onEvent({ details: { type, data: event } }) {
    const id = event.sessionID ?? event.form?.sessionID;
    if (type === "session.created" && session && isOurs(event.parentID)) parents.set(id, event.parentID);
    if (type === "session.inbox.enqueued") onPrompt(event);
    if (!session || !isOurs(id)) return;
    if (turn && onProgress[type]) harmless(onProgress[type])(event, id !== session);
    onFamily[type]?.(event);
    if (id === session) onOwn[type]?.(event);
  }

  const stopListening = data.listen(harmless(onEvent));
  takeRequests({
    // Through the input box, which knows the session, agent and model that the person has chosen.
    prompt({ for_box: text }) {
      renderer.currentFocusedEditor.insertText(text);
      setImmediate(harmless(() => keymap.dispatch("prompt.submit")));
    },
    async interrupt() {
      // An interrupt alone leaves their dialogs on screen.
      await Promise.all([...questions.values()].map((question) => question.send({ reply: "reject" })));
      if (session) await client.session.interrupt({ sessionID: session });
    },
  });
  tell("SessionStart");
  return () => {
    stopListening();
    forgetCalls();
  };
}
