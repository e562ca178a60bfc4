import { create } from "@bufbuild/protobuf";
import { expect, test } from "vitest";

import { Parts } from "../src/conversation/parts.js";
import { type TurnEvent, type TurnPart, WatchTurnResponseSchema } from "../src/index.js";

type Told = [kind: TurnEvent["case"], value: string | object];

function describe(part: TurnPart): string {
  if (part.kind === "text") return part.text;
  if (part.kind === "tool") return `${part.tool}(${part.summary}) ${part.state}`;
  if (part.kind === "question") return `${part.text} ${part.open ? "open" : (part.answered?.answer ?? "closed")}`;
  return part.kind === "retry" ? `retry ${part.count} ${part.reason}` : `gap ${part.reason}`;
}

/** With a `reply` the turn has ended. */
function fold(events: Told[], reply?: string): string[] {
  const parts = new Parts();
  for (const [kind, value] of events) {
    const { event } = create(WatchTurnResponseSchema, { event: { case: kind, value } as never });
    parts.add({ cursor: "", ...event } as TurnEvent);
  }
  const folded = reply === undefined ? parts.soFar() : parts.ended(reply);
  expect(new Set(folded.map(({ key }) => key)).size).toBe(folded.length);
  return folded.map(describe);
}

const text = (value: string): Told => ["text", value];
const start = (callId: string, summary: string): Told => ["toolStarted", { callId, tool: "sh", summary }];
const finish = (callId: string, failed = false): Told => ["toolFinished", { callId, tool: "sh", failed }];
const ask = (questionId: string, text: string): Told => ["question", { questionId, text }];
const answer = (questionId: string): Told => ["answered", { questionId, text: "rm…", answer: "allowed" }];
const retry = (reason: string): Told => ["retrying", { reason }];

test.each<[string, Told[], string[]]>([
  ["text goes on from text", [text("He"), text(""), text("llo")], ["Hello"]],
  ["but not across another event", [start("1", "a"), text("x"), finish("1"), text("y")], ["sh(a) done", "x", "y"]],
  [
    "calls finish in any order",
    [start("1", "a"), start("2", "b"), finish("2", true)],
    ["sh(a) running", "sh(b) failed"],
  ],
  ["calls with no id finish in order", [start("", "a"), start("", "b"), finish("")], ["sh(a) done", "sh(b) running"]],
  ["a call whose start was lost shows", [["gap", { reason: "full" }], finish("1")], ["gap full", "sh() done"]],
  [
    "an answer joins its question",
    [ask("1", "rm a?"), ask("2", "rm b?"), answer("1")],
    ["rm a? allowed", "rm b? open"],
  ],
  ["a question told twice is one", [ask("1", "rm?"), ask("1", "rm a?")], ["rm a? open"]],
  ["a policy's answers stand alone", [answer(""), answer("")], ["rm… allowed", "rm… allowed"]],
  ["retries in a row are counted", [retry("a"), retry("b"), text("x"), retry("c")], ["retry 2 b", "x", "retry 1 c"]],
])("%s", (_, events, expected) => expect(fold(events)).toEqual(expected));

test.each<[string, Told[], string, string[]]>([
  ["nothing is under way", [start("1", "a"), ask("1", "rm?")], "", ["sh(a) unfinished", "rm? closed"]],
  ["a reply that was never told is added", [text("Done? No.")], "Done?", ["Done? No.", "Done?"]],
  ["one that was told is not", [text("One.\n\nTwo.\n")], "Two.", ["One.\n\nTwo.\n"]],
  ["nor one that spans messages", [text("a"), retry("r"), text("b")], "a\nb", ["a", "retry 1 r", "b"]],
  ["nor one that was cut", [text("A long reply")], "A long…", ["A long reply"]],
])("once a turn has ended, %s", (_, events, reply, expected) => expect(fold(events, reply)).toEqual(expected));
