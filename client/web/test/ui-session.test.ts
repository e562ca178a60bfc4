import { expect, test } from "vitest";

import { Code } from "../src/index.js";
import { fakeHost, settle } from "./fake.js";

async function watching() {
  const fake = fakeHost();
  const seen: string[] = [];
  fake.host.watchUiSession("window", {
    onEvent: (event) => void seen.push(`${event.processId} ${event.case}`),
    onClosed: () => seen.push("closed"),
    onError: ({ code }) => seen.push(Code[code]),
  });
  await settle();
  return { ...fake, seen };
}

const event = (cursor: string, kind?: string) => ({ cursor, processId: "p", event: { case: kind, value: {} } });

test("it skips heartbeats and kinds that it does not know, and resumes after them", async () => {
  const { latest, seen } = await watching();
  await latest().send(event("c1", "output"), event("c2", "heartbeat"), event("c3"));
  await latest().fail(Code.Unavailable);
  await settle(100);
  expect(latest().request).toMatchObject({ uiSessionId: "window", cursor: "c3" });
  await latest().send(event("c4", "gap"), event("c5", "completed"));
  expect(seen).toEqual(["p output", "p gap", "p completed"]);
});

test("a stream that is cut before its first message resumes where it began", async () => {
  const { latest } = await watching();
  latest().header.set("agenthost-cursor", "start");
  await latest().accept();
  await latest().fail(Code.Unavailable);
  await settle(100);
  expect(latest().request).toMatchObject({ cursor: "start" });
});

test("a first call that is never answered makes the next one ask for a gap", async () => {
  const { latest } = await watching();
  expect(latest().request).toMatchObject({ cursor: "" });
  await latest().fail(Code.Unavailable);
  await settle(100);
  expect(latest().request).toMatchObject({ cursor: "lost" });
});

test.each([
  [Code.NotFound, "closed"],
  [Code.Unauthenticated, "Unauthenticated"],
])("a stream that ends is opened again, and code %i then ends the watch for good", async (code, told) => {
  const { host, latest, calls, seen } = await watching();
  await latest().end();
  await settle(100);
  expect(seen).toEqual([]);
  await latest().fail(code);
  host.resume();
  await settle(60_000);
  expect([seen, calls.length]).toEqual([[told], 2]);
});
