import { expect, test, vi } from "vitest";

import { Code, type TurnListener } from "../src/index.js";
import { settle } from "./fake.js";
import { event, fakeHistory, turn, turns } from "./history.js";

function recorder(seen: string[]): TurnListener {
  return {
    onEvent: (event) => void seen.push(event.case === "text" ? event.value : event.case),
    onEnded: ({ reply }) => seen.push(`ended ${reply}`),
    onError: ({ code }) => seen.push(Code[code]),
  };
}

test.each(["fails", "ends early"])("a watch that %s goes on from its cursor, and stops with the turn", async (how) => {
  const { host, latest, calls } = fakeHistory();
  const seen: string[] = [];
  host.watchTurn("t1", recorder(seen), "c0");
  await settle();
  expect(latest().request).toMatchObject({ turnId: "t1", cursor: "c0" });
  await latest().send(event("text", "a", "c1"), event(undefined, undefined, "c2"), event("heartbeat", {}));
  await (how === "fails" ? latest().fail(Code.Unavailable) : latest().end());
  await settle(100);
  expect(latest().request).toMatchObject({ cursor: "c2" });
  await latest().send(event("gap", {}, "c3"), event("ended", turn(1), "c4"));
  await latest().end();
  host.resume();
  await settle(60_000);
  expect([seen, calls.length, vi.getTimerCount()]).toEqual([["a", "gap", "ended reply 1"], 2, 0]);
});

test("an unknown turn ends its watch for good, and frees its stream", async () => {
  const { host, latest, watched } = fakeHistory({ turnStreams: 1 });
  const seen: string[] = [];
  host.watchTurn("t1", recorder(seen));
  host.watchTurn("t2", {});
  await settle();
  await latest().fail(Code.NotFound);
  host.resume();
  await settle();
  expect([seen, watched()]).toEqual([["NotFound"], ["t2"]]);
});

test("a listener's promise holds the next event back, also across a reconnect", async () => {
  const { host, latest, watched } = fakeHistory();
  const handled = Promise.withResolvers<void>();
  const onEvent = vi.fn(() => handled.promise);
  host.watchTurn("t1", { onEvent });
  await settle();
  await latest().send(event("text", "a", "c1"), event("text", "b", "c2"));
  host.pause();
  host.resume();
  await settle();
  expect([onEvent.mock.calls.length, watched()]).toEqual([1, []]);
  handled.resolve();
  await settle();
  expect([latest().request.cursor, onEvent.mock.calls.length, watched()]).toEqual(["c1", 1, ["t1"]]);
});

test("five watches take turns on two streams, each from its cursor", async () => {
  const { host, take, watched } = fakeHistory();
  const seen = new Map(["t1", "t2", "t3", "t4", "t5"].map((id) => [id, [] as string[]]));
  const stops = [...seen].map(([id, texts]) => host.watchTurn(id, recorder(texts)));
  await settle();
  for (let round = 0; round < 5; round++) {
    expect(watched()).toHaveLength(2);
    for (const call of watched().map((turnId) => take("WatchTurn", { turnId }))) {
      const next = `${call.request.cursor as string}x`;
      await call.send(event("text", next, next));
    }
    await settle(500);
  }
  expect([...seen.values()]).toEqual(Array(5).fill(["x", "xx"]));
  for (const stop of stops) stop();
  await settle();
  expect([watched(), vi.getTimerCount()]).toEqual([[], 0]);
});

test("a stream is not taken away before the host has answered, nor while nobody waits", async () => {
  const { host, calls, latest } = fakeHistory({ turnStreams: 1 });
  host.watchTurn("t1", {});
  const stop = host.watchTurn("t2", {});
  await settle(5000);
  stop();
  await latest().accept();
  await settle(5000);
  expect(calls.map(({ cancelled }) => cancelled)).toEqual([false]);
});

test("turns are listed latest first, and a page is fetched only when the loop gets to it", async () => {
  const { host, data, serve, calls } = fakeHistory();
  data.turns = turns(1, 9);
  const seen: string[] = [];
  const loop = async () => {
    for await (const { turnId } of host.listTurns({ workspaceId: "w", pageSize: 2 }))
      if (seen.push(turnId) === 3) break;
  };
  await Promise.all([loop(), serve()]);
  expect(seen).toEqual(["t9", "t8", "t7"]);
  expect(calls.map(({ request }) => request.workspaceId)).toEqual(["w", "w"]);
});
