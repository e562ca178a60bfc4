import { type ReactNode, useEffect, useRef } from "react";

import type { ConversationScope } from "../../index.js";
import { useAgentHost, useConversation } from "../../react/index.js";
import { useLive } from "../hooks.js";
import { Button, Problem } from "../parts.js";
import { Questions, type QuestionsProps } from "../question/Questions.js";
import { counted, describeError, describeUsage } from "../words.js";
import { PromptBox } from "./PromptBox.js";
import { Queue } from "./Queue.js";
import { TurnView } from "./TurnView.js";

/** The steps of so many of the latest turns are read unasked. */
const TURNS_WITH_STEPS = 5;

export interface ConversationViewProps {
  /** Adds the terminal's queue, its questions and a box for prompts. Without `agentSessionId`, shows its turns. */
  terminalId?: string;
  /** Shows this conversation's turns, in whichever terminals they ran. */
  agentSessionId?: string;
  /** Leave out the box for prompts, as for an agent that has ended or whose terminal another program owns. */
  readOnly?: boolean;
  /** The placeholder of that box. */
  placeholder?: string;
  questionHeading?: QuestionsProps["heading"];
}

/** A conversation as a chat. It fills its parent's height, and does not wake a hibernated agent. */
export function ConversationView(props: ConversationViewProps): ReactNode {
  const { terminalId, agentSessionId, readOnly, placeholder = "Write a prompt", questionHeading } = props;
  const host = useAgentHost();
  const scope = agentSessionId ? { agentSessionId } : { terminalId: terminalId ?? "" };
  // A prompt belongs to the terminal until the agent takes it, in whichever conversation that is by then.
  const queue = { terminalId, recordsOnly: true };
  const refresh = () => [scope, queue].forEach((it) => host.conversation(it).refresh());
  return (
    <div className="ah ah-conversation">
      <Transcript scope={scope} />
      {terminalId && (
        <div key={terminalId} className="ah-dock">
          {/* Above the questions, so that a row that goes cannot move an Approve under the pointer. */}
          <Queue scope={queue} onChange={refresh} />
          <Questions scope={{ terminalId }} heading={questionHeading} />
          {!readOnly && <PromptBox terminalId={terminalId} placeholder={placeholder} onSent={refresh} />}
        </div>
      )}
    </div>
  );
}

function Transcript({ scope }: { scope: ConversationScope }): ReactNode {
  const { phase, error, turns, hasOlder, loadOlder, loadingOlder, olderError, loadEvents } = useConversation(scope);
  const live = useLive();
  const scroller = useRef<HTMLElement>(null);
  useEffect(() => (scroller.current ? followEnd(scroller.current) : undefined), []);
  useEffect(() => {
    for (const { turn, events } of turns.slice(-TURNS_WITH_STEPS).reverse()) {
      if (events === "unread" && turn.startedAt) loadEvents(turn.turnId);
    }
  }, [turns, loadEvents]);

  const total = turns.length > 1 && describeUsage(turns.map(({ turn }) => turn.usage));
  const failure = olderError ?? (live ? error : undefined);
  return (
    <section ref={scroller} className="ah-transcript" aria-label="Conversation" tabIndex={0}>
      <div className="ah-turns">
        {hasOlder && (
          <Button off={loadingOlder} onClick={loadOlder}>
            Show earlier turns
          </Button>
        )}
        {turns.map((item) => (
          <TurnView key={item.turn.turnId} item={item} onLoad={loadEvents} />
        ))}
        {total && (
          <p className="ah-total">
            {hasOlder ? "The last " : ""}
            {counted(turns.length, "turn")}: {total}
          </p>
        )}
        {turns.length === 0 && !error && <p className="ah-blank">{phase === "live" ? "No turns yet." : "Loading…"}</p>}
        <Problem text={failure && `The conversation could not be read. ${describeError(failure)}`} />
      </div>
    </section>
  );
}

/** Keeps the end in sight as the content grows, unless the reader has scrolled up. Returns the undo. */
function followEnd(scroller: HTMLElement): () => void {
  let following = true;
  let lastTop = 0;
  const stopped = new AbortController();
  const onScroll = () => {
    const { scrollTop, scrollHeight, clientHeight } = scroller;
    following = scrollHeight - scrollTop - clientHeight < 16 || (following && scrollTop >= lastTop);
    lastTop = scrollTop;
  };
  scroller.addEventListener("scroll", onScroll, { signal: stopped.signal });
  // What the reader unfolds should open in place.
  const onClick = ({ target }: Event) => (target as Element).closest("summary, button") && (following = false);
  scroller.addEventListener("click", onClick, { signal: stopped.signal });
  const observer = new ResizeObserver(() => {
    if (following) scroller.scrollTop = scroller.scrollHeight;
    onScroll();
  });
  for (const element of [scroller, ...scroller.children]) observer.observe(element);
  return () => {
    stopped.abort();
    observer.disconnect();
  };
}
