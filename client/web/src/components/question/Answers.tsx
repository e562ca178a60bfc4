import { OptionKind, type Question, QuestionKind, type QuestionOption, type QuestionReply } from "../../index.js";
import { type ReactNode, useState } from "react";

import { Button, Form } from "../parts.js";
import { Field, type Filled, NOT_FILLED, valuesOf } from "./Field.js";

interface Props {
  question: Question;
  /** While false no reply is made. The buttons are only marked as disabled, so that they keep the focus. */
  ready: boolean;
  onReply: (reply: QuestionReply) => void;
}

/** The ways to answer that a question takes. One that is cut can only be denied. */
export function Answers({ question, ready, onReply }: Props): ReactNode {
  const { kind, fields, truncated, takesReason } = question;
  const isPlan = kind === QuestionKind.PLAN;
  const takesAnswers = question.takesAnswers && !truncated;
  // A field has its own place for words.
  const takesText = question.takesText && !truncated && !takesAnswers;
  // A form with one field lists that field's options as its own too.
  const isOfField = ({ kind, optionId }: QuestionOption) =>
    takesAnswers && kind === OptionKind.OTHER && fields[0]?.options.some((option) => option.optionId === optionId);
  const options = question.options.filter((it) => (truncated ? it.kind === OptionKind.DENY : !isOfField(it)));

  const [filled, setFilled] = useState<Record<number, Filled>>({});
  const answers = fields.map(({ fieldId }, at) => ({ fieldId, values: valuesOf(filled[at] ?? NOT_FILLED) }));
  const isComplete = answers.every(({ values }) => values.length > 0);

  const reply = (given: QuestionReply) => ready && onReply(given);
  const choose = ({ kind, optionId }: QuestionOption) =>
    reply({ response: kind === OptionKind.DENY ? { case: "deny", value: {} } : { case: "optionId", value: optionId } });
  return (
    <>
      {fields.length > 0 && (
        <Form className="ah-stack" onSubmit={() => takesAnswers && isComplete && reply({ answers })}>
          {fields.map((field, at) => (
            <Field
              key={at}
              field={field}
              filled={takesAnswers ? (filled[at] ?? NOT_FILLED) : undefined}
              onChange={(value) => setFilled({ ...filled, [at]: value })}
            />
          ))}
          {takesAnswers && (
            <Button type="submit" look="primary" off={!ready || !isComplete}>
              Send answers
            </Button>
          )}
        </Form>
      )}
      <div className="ah-options">
        {options.map((option) => (
          <Button
            key={option.optionId}
            look={option.kind === OptionKind.ALLOW_ONCE ? "primary" : undefined}
            off={!ready}
            // The second half of a slow double click would land on the next question, unread.
            onClick={(event) => event.detail <= 1 && choose(option)}
          >
            {option.kind === OptionKind.ALLOW_ONCE && !isPlan ? "Approve" : option.label}
          </Button>
        ))}
      </div>
      {takesText && (
        <Words
          label={isPlan ? "Say what to change" : "Answer in words"}
          action={isPlan ? "Send feedback" : "Answer"}
          ready={ready}
          onSubmit={(value) => reply({ response: { case: "text", value } })}
        />
      )}
      {/* Feedback on a plan is a denial with a reason already. */}
      {takesReason && !(isPlan && takesText) && (
        <Words
          label="Tell the agent why not"
          action="Deny with reason"
          ready={ready}
          onSubmit={(reason) => reply({ response: { case: "deny", value: { reason } } })}
        />
      )}
      {options.length === 0 && !takesText && !takesReason && !takesAnswers && (
        <p className="ah-soft">Only a person in its terminal can answer it.</p>
      )}
    </>
  );
}

function Words(props: { label: string; action: string; ready: boolean; onSubmit: (words: string) => void }): ReactNode {
  const { label, action, ready, onSubmit } = props;
  const [words, setWords] = useState("");
  const isEmpty = words.trim() === "";
  return (
    <Form className="ah-inline" onSubmit={() => !isEmpty && onSubmit(words)}>
      <input
        className="ah-input"
        type="text"
        aria-label={label}
        placeholder={label}
        value={words}
        onChange={(event) => setWords(event.target.value)}
      />
      <Button type="submit" off={!ready || isEmpty}>{action}</Button>
    </Form>
  );
}
