import type { Question } from "../../index.js";
import { editsIn } from "./edits.js";

/** Parsing undoes the host's escapes of what could hide or reorder text, so they are spelled out again. */
function visible(text: string): string {
  const spell = (sign: string) => (sign === "\r" ? "\\r" : `\\u{${sign.codePointAt(0)?.toString(16)}}`);
  return text.replace(/(?![\n\t])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, spell);
}

/** Nothing for what is cut, is no object, or has a number that JavaScript would round. */
function parseObject(json: string): object | undefined {
  let isExact = true;
  const check = (_name: string, value: unknown) => {
    if (typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER) isExact = false;
    return value;
  };
  try {
    const value: unknown = JSON.parse(json, check);
    return isExact && value instanceof Object && !Array.isArray(value) ? value : undefined;
  } catch {
    return undefined;
  }
}

export interface CallInput {
  /** Each change of a file, as lines that begin with " ", "+" or "-". */
  diffs: string[][];
  /** The members that nothing else shows. */
  rest: [name: string, value: string][];
}

/** All of a call's input that its question's text or plan does not show, such as a file's new content. */
export function readInput(call: Pick<Question, "inputJson" | "tool" | "text" | "plan">): CallInput {
  const { inputJson, tool, text, plan } = call;
  if (!inputJson) return { diffs: [], rest: [] };
  const input = parseObject(inputJson);
  if (!input) return { diffs: [], rest: [["Input", inputJson]] };
  const { diffs, used } = editsIn(input as Record<string, unknown>);
  const members = Object.entries(input)
    .filter(([name]) => !used.includes(name))
    .map(([name, value]): [string, string] => [
      visible(name),
      visible(typeof value === "string" ? value : JSON.stringify(value, null, 2)),
    ]);
  const shown = members.findIndex(([, value]) => text === `${tool}: ${value}` || (plan !== "" && value === plan));
  return { diffs: diffs.map((lines) => lines.map(visible)), rest: members.filter((_, at) => at !== shown) };
}
