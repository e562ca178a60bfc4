import { diffArrays } from "diff";

/** What agents call the text before and after an edit. */
const PAIRS = [
  ["old_string", "new_string"],
  ["oldString", "newString"],
  ["old_str", "new_str"],
  ["oldText", "newText"],
] as const;
const NEW_CONTENTS = ["content", "file_text"];
const PATHS = ["file_path", "filePath", "path"];
const PATCH = /^(\*\*\* Begin Patch|diff --git |Index: |--- .*\n\+\+\+ )/;
/** Past this many changed lines, all old lines are shown as removed and all new ones as added. */
const MAX_EDIT_LENGTH = 500;

type Input = Record<string, unknown>;

/** The changes of files that a call's input holds, and the names of the members that they stand for. */
export function editsIn(input: Input): { diffs: string[][]; used: string[] } {
  // Over ACP, each file's change is there whatever the tool's own input is. A new file has no old text.
  const files = Array.isArray(input.diffs) ? (input.diffs as (Input | null)[]) : [];
  const ofFiles = files.flatMap((file) => {
    const change = replacementIn({ oldText: file?.oldText ?? "", newText: file?.newText });
    return change && typeof file?.path === "string" ? [[`@@ ${file.path}`, ...change.lines]] : [];
  });
  if (files.length > 0 && ofFiles.length === files.length) return { diffs: ofFiles, used: ["diffs"] };

  const single = replacementIn(input);
  if (single) return { diffs: [single.lines], used: single.used };

  const edits = Array.isArray(input.edits) ? (input.edits as Input[]) : [];
  // An edit with a further member, such as `replace_all`, is more than its diff.
  const several = edits.flatMap((edit) => (Object.keys(edit ?? {}).length === 2 && replacementIn(edit)) || []);
  if (edits.length > 0 && several.length === edits.length) {
    return { diffs: several.map(({ lines }) => lines), used: ["edits"] };
  }

  for (const [name, value] of Object.entries(input)) {
    if (typeof value !== "string" || value === "") continue;
    if (NEW_CONTENTS.includes(name) && PATHS.some((path) => path in input)) {
      return { diffs: [marked("+", value.replace(/\n$/, "").split("\n"))], used: [name] };
    }
    if (PATCH.test(value)) return { diffs: [value.split("\n")], used: [name] };
  }
  return { diffs: [], used: [] };
}

function replacementIn(input: Input): { lines: string[]; used: string[] } | undefined {
  const pair = PAIRS.find((names) => names.every((name) => typeof input[name] === "string"));
  if (!pair) return undefined;
  const [before = [], after = []] = pair.map((name) => (input[name] ? (input[name] as string).split("\n") : []));
  const changes = diffArrays(before, after, { maxEditLength: MAX_EDIT_LENGTH });
  const lines = changes?.flatMap(({ added, removed, value }) => marked(added ? "+" : removed ? "-" : " ", value));
  return { lines: lines ?? [...marked("-", before), ...marked("+", after)], used: [...pair] };
}

function marked(sign: string, lines: string[]): string[] {
  return lines.map((line) => sign + line);
}
