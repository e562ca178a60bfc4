import { expect, test } from "vitest";

import { type AgentHost, Code, connect, errorReason } from "../src/index.js";
import { type Call, fakeHost, settle } from "./fake.js";

const text = (data: unknown) => new TextDecoder().decode(data as Uint8Array);

function output(index: number, data: string, offset: bigint, more: object = {}) {
  return { index, event: { case: "output", value: { data: new TextEncoder().encode(data), offset, ...more } } };
}

function watch(host: AgentHost, terminalId: string) {
  const seen: string[] = [];
  const stop = host.watchOutput(terminalId, {
    onOutput: ({ data }) => void seen.push(text(data)),
    onExit: ({ code }) => seen.push(`exit ${code}`),
    onError: (error) => seen.push(`${Code[error.code]} ${errorReason(error)}`),
  });
  return { seen, stop };
}

const positions = ({ request }: Call) =>
  (request.terminals as { terminalId: string; offset: bigint }[]).map((at) => `${at.terminalId}@${at.offset}`);

test("ten terminals share one stream, and each gets its own output", async () => {
  const { host, calls, latest } = fakeHost();
  const viewers = [..."0123456789"].map((id) => watch(host, id));
  await settle();
  await latest().send(output(7, "seven", 5n), output(2, "two", 3n));
  expect(calls).toHaveLength(1);
  expect(viewers.map(({ seen }) => seen.join())).toEqual(["", "", "two", "", "", "", "", "seven", "", ""]);
});

test("a second viewer of a terminal starts from a redraw, and the first from its offset", async () => {
  const { host, latest } = fakeHost();
  const first = watch(host, "a");
  await settle();
  const old = latest();
  await old.send(output(0, "one", 4n));
  watch(host, "a");
  await settle();
  await old.send(output(0, "on the closed stream", 9n));
  expect([old.cancelled, positions(latest()), first.seen]).toEqual([true, ["a@4", "a@0"], ["one"]]);
});

test("a terminal that ended or was refused leaves the stream, and the rest resume after a loss", async () => {
  const { host, latest } = fakeHost();
  const viewers = ["ends", "unknown", "stays"].map((id) => watch(host, id));
  await settle();
  const refused = { case: "refused", value: { code: Code.NotFound, reason: "TERMINAL_NOT_FOUND" } };
  await latest().send(output(0, "", 2n, { exit: { code: 3 } }), { index: 1, event: refused }, output(2, "x", 8n));
  await latest().fail(Code.Unavailable);
  await settle(100);
  expect(viewers.map(({ seen }) => seen)).toEqual([["exit 3"], ["NotFound TERMINAL_NOT_FOUND"], ["x"]]);
  expect(positions(latest())).toEqual(["stays@8"]);
});

test.each(["leaves", "ends"])("no stream stays open after the last viewer %s", async (how) => {
  const { host, calls, latest } = fakeHost();
  const { stop } = watch(host, "a");
  await settle();
  if (how === "leaves") stop();
  else await latest().send(output(0, "", 1n, { exit: {} }));
  await settle(60_000);
  expect([calls.length, latest().cancelled]).toEqual([1, true]);
});

test("a slow viewer holds the stream back, which does not count as silence", async () => {
  const { host, latest, calls } = fakeHost();
  const drawn = Promise.withResolvers<void>();
  const seen: string[] = [];
  host.watchOutput("a", { onOutput: ({ data }) => (seen.push(text(data)), drawn.promise) });
  await settle();
  await latest().send(output(0, "one", 4n), output(0, "two", 7n));
  await settle(60_000);
  expect(seen).toEqual(["one"]);
  drawn.resolve();
  await settle();
  expect([seen, calls.length]).toEqual([["one", "two"], 1]);
});

test("a viewer is told when its screen may be stale", async () => {
  const { host, latest } = fakeHost();
  const lives: boolean[] = [];
  host.watchOutput("a", { onOutput: () => undefined, onLive: (live) => lives.push(live) });
  await settle();
  await latest().accept();
  await settle(35_100);
  await latest().accept();
  expect(lives).toEqual([true, false, true]);
});

test("keys typed while a write is in flight follow it in order, and other terminals do not wait", async () => {
  const { host, calls } = fakeHost();
  const writes = [..."abc"].map((key) => host.write("t", key));
  void host.write("other", "z");
  await settle();
  expect(calls.map(({ request }) => text(request.data))).toEqual(["a", "z"]);
  await calls[0]?.send({});
  await calls[2]?.send({});
  await Promise.all(writes);
  expect(calls.map(({ request }) => text(request.data))).toEqual(["a", "z", "bc"]);
});

test("a failed write is not repeated, and the keys behind it are not sent", async () => {
  const { host, calls, latest } = fakeHost();
  const outcomes = Promise.allSettled([host.write("t", "# "), host.write("t", "rm -r .\r")]);
  await settle();
  await latest().fail(Code.Unavailable);
  expect((await outcomes).map(({ status }) => status)).toEqual(["rejected", "rejected"]);
  void host.write("t", "later");
  await settle();
  expect(calls.map(({ request }) => text(request.data))).toEqual(["# ", "later"]);
});

test("a paste larger than one request arrives whole", async () => {
  const { host, calls, latest } = fakeHost();
  const paste = "0123456789".repeat(60_000);
  const written = host.write("t", paste);
  await settle();
  for (let part = 0; part < 3; part++) await latest().send({});
  await written;
  expect(calls).toHaveLength(3);
  expect(calls.map(({ request }) => text(request.data)).join("") === paste).toBe(true);
});

test("a token that cannot be a header is refused without being quoted", () => {
  expect(() => connect({ url: "http://localhost", token: "sec\nret" })).toThrow(/^The token must be one line[^\n]*$/);
  expect(() => connect({ url: "http://localhost", token: "\uFEFFsecret\r\n" })).not.toThrow();
});
