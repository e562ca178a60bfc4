import type { ReactNode } from "react";

import type { CallInput } from "./input.js";

/** A call's diffs, and the rest of its input by name. */
export function CallDetails({ diffs, rest }: CallInput): ReactNode {
  return (
    <>
      {diffs.map((lines, at) => (
        <Diff key={at} lines={lines} />
      ))}
      {rest.length > 0 && (
        <dl className="ah-facts">
          {rest.map(([name, value], at) => (
            <div key={at}>
              <dt>{name}</dt>
              <dd className="ah-verbatim">{value}</dd>
            </div>
          ))}
        </dl>
      )}
    </>
  );
}

/** One element for each run of lines of a kind, so that a large file stays cheap. */
function Diff({ lines }: { lines: string[] }): ReactNode {
  const runs: { Tag: "ins" | "del" | "span"; lines: string[] }[] = [];
  for (const line of lines) {
    const Tag = line.startsWith("+") ? "ins" : line.startsWith("-") ? "del" : "span";
    const last = runs.at(-1);
    if (last?.Tag === Tag) last.lines.push(line);
    else runs.push({ Tag, lines: [line] });
  }
  return (
    <div className="ah-diff ah-verbatim ah-command">
      {runs.map(({ Tag, lines }, at) => (
        <Tag key={at}>{lines.join("\n")}</Tag>
      ))}
    </div>
  );
}
