import { memo, type ReactNode } from "react";

import { type Question, QuestionKind } from "../../index.js";
import { Markdown } from "../Markdown.js";
import { counted } from "../words.js";
import { CallDetails } from "./CallDetails.js";
import { readInput } from "./input.js";

const LONG_LINES = 20;
const LONG_CHARACTERS = 1200;

/** All that a question says, but for a form's fields. It has no scroll area, so its answers come after its last line. */
export const Content = memo(function Content({ question }: { question: Question }): ReactNode {
  const { kind, text, plan, cwd, fields, truncated } = question;
  const { diffs, rest } = readInput(question);
  const details = <CallDetails diffs={diffs} rest={cwd ? [["In the folder", cwd], ...rest] : rest} />;
  // A form's text repeats its fields, and so does most of its input.
  if (fields.length > 0 && !truncated) {
    return (
      <details>
        <summary>The call&apos;s folder and input</summary>
        {details}
      </details>
    );
  }

  const size = sizeIfLong([text, plan, ...diffs.flat(), ...rest.map(([, value]) => value)].filter(Boolean).join("\n"));
  return (
    <>
      {size && <p className="ah-sign">{size}. The answers are below the last line.</p>}
      <p className={kind === QuestionKind.PERMISSION ? "ah-verbatim ah-boxed ah-command" : "ah-prose"}>{text}</p>
      {plan && (
        <div className="ah-boxed">
          <Markdown text={plan} whole />
        </div>
      )}
      {details}
      {size && !truncated && <p className="ah-sign">End of {size}. Read from the start before you answer.</p>}
      {truncated && (
        <p className="ah-problem">
          <strong>This is only a part of the question.</strong> The rest was cut, so it cannot be approved here.
        </p>
      )}
    </>
  );
});

function sizeIfLong(text: string): string | undefined {
  const lines = text.split("\n").length;
  if (lines > LONG_LINES) return counted(lines, "line");
  return text.length > LONG_CHARACTERS ? counted(text.length, "character") : undefined;
}
