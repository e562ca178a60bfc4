import { create } from "@bufbuild/protobuf";
import { expect, test } from "vitest";

import { readInput } from "../src/components/question/input.js";
import { QuestionSchema } from "../src/index.js";

const rest = (inputJson: string, text = "Bash: ls") =>
  readInput(create(QuestionSchema, { tool: "Bash", text, inputJson })).rest;

test("only the member that the text shows is left out", () => {
  expect(rest('{"command":"ls","twin":"ls","timeout":5}')).toEqual([
    ["twin", "ls"],
    ["timeout", "5"],
  ]);
  expect(rest('{"a":"ls","command":"x: ls"}', "Bash: x: ls")).toEqual([["a", "ls"]]);
});

test("what could hide text is spelled out in names, values and nested values", () => {
  expect(rest(String.raw`{"a\u202e":"b\r\u001b\n","c":["\udb40\udc41"]}`)).toEqual([
    ["a\\u{202e}", "b\\r\\u{1b}\n"],
    ["c", '[\n  "\\u{e0041}"\n]'],
  ]);
});

test.each(['{"command":"cut sh', '{"id":9007199254740993}', "[1]", "null"])("%s is shown as it came", (json) => {
  expect(rest(json)).toEqual([["Input", json]]);
});

const edits = (input: object) => readInput({ inputJson: JSON.stringify(input), tool: "Edit", text: "", plan: "" });

test.each([
  [{ old_string: "a\nb", new_string: "a\nc" }, [[" a", "-b", "+c"]]],
  [
    {
      edits: [
        { oldText: "a", newText: "" },
        { oldText: "", newText: "b" },
      ],
    },
    [["-a"], ["+b"]],
  ],
  [{ diffs: [{ type: "diff", path: "/a", oldText: null, newText: "b" }] }, [["@@ /a", "+b"]]],
  [{ command: "*** Begin Patch\n-a\n+b" }, [["*** Begin Patch", "-a", "+b"]]],
])("%j is all in its diffs", (input, diffs) => {
  expect(edits(input)).toEqual({ diffs, rest: [] });
});

test("an edit that says more than its diff is shown as it came", () => {
  const { diffs, rest } = edits({ edits: [{ old_string: "a", new_string: "b", replace_all: true }, null] });
  expect([diffs, rest[0]?.[1]]).toEqual([[], expect.stringContaining("replace_all")]);
});
