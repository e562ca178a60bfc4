import { memo, type ReactNode, useState } from "react";

import type { QuestionPart, ToolPart, TurnPart } from "../../index.js";
import { Markdown } from "../Markdown.js";
import { CallDetails } from "../question/CallDetails.js";
import { readInput } from "../question/input.js";
import { counted } from "../words.js";

export const PartView = memo(function PartView({ part }: { part: TurnPart }): ReactNode {
  switch (part.kind) {
    case "text":
      return <Markdown text={part.text} />;
    case "tool":
      return <ToolCall call={part} />;
    case "question":
      // An open one has its card below the conversation.
      return !part.open && <Asked part={part} />;
    case "retry":
      return (
        <p className="ah-soft ah-prose">
          {counted(part.count, "request")} failed, and the agent tried again: {part.reason}
        </p>
      );
    case "gap":
      return <p className="ah-soft ah-prose">Some steps are missing here. {part.reason}</p>;
  }
});

const SIGNS = { running: "•", done: "✓", failed: "✕", unfinished: "–" };

function ToolCall({ call: { tool, summary, inputJson, state } }: { call: ToolPart }): ReactNode {
  const [open, setOpen] = useState(false);
  return (
    <details className={`ah-step ah-tool-${state}`} onToggle={({ currentTarget }) => setOpen(currentTarget.open)}>
      <summary>
        <span role="img" aria-label={state} className="ah-step-sign">
          {SIGNS[state]}
        </span>
        <b>{tool}</b>
        <code>{summary}</code>
      </summary>
      {open && <CallDetails {...readInput({ inputJson, tool, text: "", plan: "" })} />}
    </details>
  );
}

function Asked({ part: { text, question, answered } }: { part: QuestionPart }): ReactNode {
  const outcome = answered?.answer || "closed";
  return (
    <details className="ah-step">
      <summary>
        <span className="ah-step-sign ah-sign" aria-hidden>
          ?
        </span>
        <b className={answered?.denied ? "ah-bad" : undefined}>
          {answered?.rule ? "Policy" : "Asked"}, {outcome}
        </b>
        <code>{text}</code>
      </summary>
      <p className="ah-verbatim">{[text, outcome, answered?.rule].filter(Boolean).join("\n")}</p>
      {question?.plan && <Markdown text={question.plan} whole />}
    </details>
  );
}
