import { expect, test, vi } from "vitest";

import { AgentState, Code, type ConversationScope, TurnStatus } from "../src/index.js";
import { agent, picture, settle, upserted } from "./fake.js";
import { event, fakeHistory, turn, turns } from "./history.js";

const { QUEUED, RUNNING, COMPLETED, INTERRUPTED } = TurnStatus;
const ids = (from: number, to: number) => turns(from, to).map(({ turnId }) => turnId);

async function following(known: ReturnType<typeof turns>, scope: ConversationScope = { terminalId: "a" }) {
  const fake = fakeHistory();
  fake.data.turns = known;
  const conversation = fake.host.conversation(scope);
  const changed = vi.fn();
  const stop = conversation.subscribe(changed);
  await fake.serve();
  await fake.bindings(...picture("c", agent("w", "a", { agentSessionId: "s" })));
  let turnsFinished = 0;
  return {
    ...fake,
    conversation,
    changed,
    stop,
    shown: () => conversation.state.turns.map(({ turn }) => turn.turnId),
    queued: () => conversation.state.queue.map(({ turnId }) => turnId),
    texts: () =>
      conversation.state.turns.map(({ parts }) => parts.map((it) => (it.kind === "text" ? it.text : it.kind))),
    changeBinding: () =>
      fake.bindings(upserted("c", agent("w", "a", { agentSessionId: "s", turnsFinished: ++turnsFinished }))),
  };
}

test("it shows replies, the running turn's events and the queue, over one stream", async () => {
  const { texts, queued, watched, events, all } = await following([turn(1), turn(2, RUNNING), ...turns(3, 4, QUEUED)]);
  await events("t2", event("text", "Looking"), event("toolStarted", { callId: "1" }));
  expect([texts(), queued(), watched()]).toEqual([[["reply 1"], ["Looking", "tool"]], ["t3", "t4"], ["t2"]]);
  expect(all("ListTurns")[0]?.request.terminalId).toBe("a");
});

test.each([{ terminalId: "a" }, { agentSessionId: "s" }])(
  "a change of the binding brings the next turn to %o",
  async (scope) => {
    const { data, changeBinding, shown, queued, watched } = await following([turn(1, QUEUED)], scope);
    data.turns = [turn(1, RUNNING)];
    await changeBinding();
    expect([shown(), queued(), watched()]).toEqual([["t1"], [], ["t1"]]);
  },
);

test("another agent's changes, and its own tool calls, cause no list", async () => {
  const { bindings, all } = await following([]);
  const before = all("ListTurns").length;
  await bindings(
    upserted("c", agent("w", "b", { state: AgentState.WORKING })),
    upserted("c", agent("w", "a", { agentSessionId: "s", lastEventAt: { seconds: 5n } })),
  );
  expect(all("ListTurns")).toHaveLength(before);
});

test("a queued prompt shows at once after refresh, even during a list, and later without", async () => {
  const { data, conversation, take, serve, queued, all } = await following([turn(1)]);
  await settle(5000);
  const early = take("ListTurns");
  data.turns.push(turn(2, QUEUED));
  conversation.refresh();
  await early.send({ turns: [turn(1)] });
  await serve();
  expect(queued()).toEqual(["t2"]);

  data.turns.push(turn(3, QUEUED));
  await serve(1000);
  expect(queued()).toEqual(["t2", "t3"]);
  expect(all("ListTurns").at(-1)?.request.since).toMatchObject({ seconds: 2n });
});

test("a long queue does not hide the running turn", async () => {
  const { shown, queued } = await following([turn(1, RUNNING), ...turns(2, 50, QUEUED)]);
  expect([shown(), queued()]).toEqual([["t1"], ids(2, 50)]);
});

test("a prompt that waited for a typed turn comes after it", async () => {
  const { shown } = await following([turn(1, RUNNING, { startedAt: { seconds: 3n } }), turn(2)]);
  expect(shown()).toEqual(["t2", "t1"]);
});

test("a withdrawn prompt comes after the turn that ran meanwhile", async () => {
  const withdrawn = turn(2, TurnStatus.NOT_DELIVERED, { startedAt: undefined, endedAt: { seconds: 4n } });
  const { shown } = await following([turn(1, RUNNING, { startedAt: { seconds: 3n } }), withdrawn]);
  expect(shown()).toEqual(["t1", "t2"]);
});

test("after an outage every turn is there once, however many pages were missed", async () => {
  const { data, conversation, take, serve, shown, texts, events } = await following([
    ...turns(1, 29),
    turn(30, RUNNING),
  ]);
  await events("t30", event("text", "reply", "c1"));
  await take("WatchTurn").fail(Code.Unavailable);
  conversation.refresh();
  await settle();
  await take("ListTurns").fail(Code.Unavailable);
  await settle(16);
  expect([conversation.state.phase, conversation.state.error?.code, shown()]).toEqual([
    "stale",
    Code.Unavailable,
    ids(11, 30),
  ]);

  data.turns = turns(1, 95);
  await serve(100);
  expect(take("WatchTurn", { turnId: "t30" }).request.cursor).toBe("c1");
  await events("t30", event("text", " 30", "c2"), event("ended", turn(30)));
  conversation.loadOlder();
  await serve();
  expect(conversation.state).toMatchObject({ phase: "live", error: undefined, hasOlder: false });
  expect(texts()).toEqual(turns(1, 95).map(({ reply }) => [reply]));
});

test("older turns come a page at a time, and a page that failed can be asked for again", async () => {
  const { conversation, take, serve, shown } = await following(turns(1, 50));
  conversation.loadOlder();
  conversation.loadOlder();
  await settle(16);
  expect(conversation.state.loadingOlder).toBe(true);
  await take("ListTurns").fail(Code.Unavailable);
  await serve();
  expect(conversation.state).toMatchObject({
    phase: "live",
    loadingOlder: false,
    olderError: { code: Code.Unavailable },
  });
  conversation.loadOlder();
  await serve();
  expect(shown()).toEqual(ids(11, 50));
  expect(conversation.state).toMatchObject({ hasOlder: true, olderError: undefined });
});

test("an ended turn keeps its reply on show until its events are whole, and a failed replay goes on", async () => {
  const { conversation, events, texts, take, serve } = await following([turn(1)]);
  conversation.loadEvents("t1");
  await settle();
  await events("t1", event("toolStarted", {}, "c1"));
  expect([texts(), conversation.state.turns[0]?.events]).toEqual([[["reply 1"]], "reading"]);
  await take("WatchTurn").fail(Code.PermissionDenied);
  await serve();
  expect(conversation.state.turns[0]).toMatchObject({ events: "failed", error: { code: Code.PermissionDenied } });
  conversation.loadEvents("t1");
  await settle();
  expect(take("WatchTurn").request.cursor).toBe("c1");
  await events("t1", event("ended", turn(1)));
  expect([texts(), conversation.state.turns[0]?.events]).toEqual([[["tool", "reply 1"]], "complete"]);
});

test("a turn that began and ended between two lists has its events read", async () => {
  const { data, changeBinding, watched } = await following([turn(1)]);
  data.turns.push(turn(2));
  await changeBinding();
  expect(watched()).toEqual(["t2"]);
});

test("a list from before a turn's end does not open it again", async () => {
  const { conversation, events, changeBinding, watched } = await following([turn(1, RUNNING)]);
  await events("t1", event("ended", turn(1)));
  await changeBinding();
  expect([conversation.state.turns[0]?.turn.status, watched()]).toEqual([COMPLETED, []]);
});

test("with the history off, a prompt that leaves the list gets its outcome, or goes if it has none", async () => {
  const { data, conversation, serve, events, take, queued } = await following(turns(1, 2, QUEUED));
  data.turns = [];
  await serve(1000);
  await events("t1", event("ended", { turnId: "t1", status: INTERRUPTED }));
  await take("WatchTurn", { turnId: "t2" }).fail(Code.NotFound);
  await serve(5000);
  expect(conversation.state.turns).toMatchObject([{ turn: { prompt: "prompt 1", status: INTERRUPTED } }]);
  expect(queued()).toEqual([]);
});

test("a list that brings no news makes no new state", async () => {
  const { changed, changeBinding, serve } = await following([turn(1), turn(2, RUNNING), turn(3, QUEUED)]);
  changed.mockClear();
  await changeBinding();
  await serve(1000);
  expect(changed).not.toHaveBeenCalled();
});

test("a burst of 10,000 events makes one new state", async () => {
  const { conversation, changed, events } = await following([turn(1, RUNNING)]);
  changed.mockClear();
  const step = (callId: string) => [
    event("text", "a"),
    event("text", "b"),
    event("toolStarted", { callId }),
    event("toolFinished", { callId }),
  ];
  await events("t1", ...Array.from({ length: 2500 }, (_, n) => step(`call ${n}`)).flat());
  expect([changed.mock.calls.length, conversation.state.turns[0]?.parts.length]).toEqual([1, 5000]);
});

test("a pause or a refusal stops the lists until resume", async () => {
  const { host, conversation, all, take, serve } = await following([turn(1)]);
  const before = all("ListTurns").length;
  host.pause();
  await settle(20_000);
  expect([conversation.state.phase, all("ListTurns").length]).toEqual(["stale", before]);
  host.resume();
  await settle();
  await take("ListTurns").fail(Code.Unauthenticated);
  await settle(20_000);
  expect([conversation.state.phase, all("ListTurns").length]).toEqual(["refused", before + 1]);
  host.resume();
  await serve();
  expect(conversation.state.phase).toBe("live");
});

test.each([{}, { agentSessionId: "" }, { terminalId: "a", agentSessionId: "" }])(
  "%o is empty, not everybody's turns",
  async (scope) => {
    const { host, calls } = fakeHistory();
    const conversation = host.conversation(scope);
    conversation.subscribe(() => undefined);
    await settle(1000);
    expect([conversation.state.phase, calls]).toEqual(["live", []]);
  },
);

test("a page that arrives after the last subscriber has left starts nothing", async () => {
  const { conversation, take, stop, calls } = await following(turns(2, 30));
  conversation.loadOlder();
  await settle();
  const late = take("ListTurns");
  stop();
  await settle();
  await late.send({ turns: [turn(1, RUNNING)] });
  expect([calls.filter(({ cancelled }) => !cancelled), vi.getTimerCount()]).toEqual([[], 0]);
  expect(conversation.state).toMatchObject({ phase: "loading", turns: [] });
});
