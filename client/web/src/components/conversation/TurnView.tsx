import { timestampDate, timestampMs } from "@bufbuild/protobuf/wkt";
import { memo, type ReactNode, useState } from "react";

import { type ConversationTurn, isTurnOpen, type Turn, TurnOrigin, TurnStatus } from "../../index.js";
import { Button, Problem } from "../parts.js";
import { counted, describeError, describeOutcome, describeUsage, formatSpan, plainWords } from "../words.js";
import { PartView } from "./PartView.js";

/** A turn can have thousands of steps. So many of the latest are drawn at first, and so many more on each request. */
const FIRST_STEPS = 40;
const MORE_STEPS = 400;

const clock = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });

interface Props {
  item: ConversationTurn;
  onLoad: (turnId: string) => void;
}

export const TurnView = memo(function TurnView({ item: { turn, parts, events, error }, onLoad }: Props): ReactNode {
  /** Once the reader has asked for earlier steps or opened one, new steps no longer push any out. */
  const [pinned, setPinned] = useState<number>();
  const first = pinned ?? Math.max(0, parts.length - FIRST_STEPS);
  const isUnread = (events === "unread" && turn.startedAt) || events === "failed";
  return (
    <article className="ah-turn">
      {turn.prompt ? (
        <p className="ah-prompt ah-prose">{turn.prompt}</p>
      ) : (
        turn.origin === TurnOrigin.AGENT && <p className="ah-soft">The agent began this turn by itself.</p>
      )}
      {isUnread && (
        <Button look="quiet" onClick={() => onLoad(turn.turnId)}>
          Show steps
        </Button>
      )}
      {first > 0 && (
        <Button look="quiet" onClick={() => setPinned(Math.max(0, first - MORE_STEPS))}>
          Show earlier steps ({first.toLocaleString("en")})
        </Button>
      )}
      <div className="ah-parts" onClickCapture={() => first > 0 && setPinned(first)}>
        {parts.slice(first).map((part) => (
          <PartView key={part.key} part={part} />
        ))}
      </div>
      <Problem text={error && `Its steps could not be read. ${describeError(error)}`} />
      <Outcome turn={turn} />
    </article>
  );
});

function Outcome({ turn }: { turn: Turn }): ReactNode {
  const { status, detail, startedAt, endedAt, filesChanged, failure } = turn;
  const isBad = !isTurnOpen(turn) && status !== TurnStatus.COMPLETED && status !== TurnStatus.INTERRUPTED;
  const facts = [
    endedAt && clock.format(timestampDate(endedAt)),
    startedAt && endedAt && formatSpan(timestampMs(endedAt) - timestampMs(startedAt)),
    turn.model,
    describeUsage([turn.usage]),
    failure?.retryAt && `the limit resets ${clock.format(timestampDate(failure.retryAt))}`,
  ];
  const tone = status === TurnStatus.RUNNING ? "ah-busy" : status === TurnStatus.WAITING ? "ah-sign" : undefined;
  return (
    <>
      {detail && status !== TurnStatus.WAITING && (
        <p className={isBad ? "ah-problem" : "ah-soft ah-prose"}>{plainWords(detail)}</p>
      )}
      {filesChanged.length > 0 && (
        <details className="ah-step">
          <summary>Changed {counted(filesChanged.length, "file")}</summary>
          <p className="ah-verbatim">{filesChanged.join("\n")}</p>
        </details>
      )}
      <p className="ah-outcome">
        <b className={isBad ? "ah-bad" : tone}>{describeOutcome(status)}</b>
        {facts.map((fact) => (fact ? ` · ${fact}` : "")).join("")}
      </p>
    </>
  );
}
