import { type Binding, type Question, TurnStatus } from "@agenthost/client";
import { Markdown, Questions } from "@agenthost/client/components";
import { AgentIcon, useMirrorStatus, useOpenQuestions } from "@agenthost/client/react";
import { memo, type ReactNode, useState } from "react";

import { Button, counted, Problem } from "../kit.js";
import type { News, Thread } from "../state/inbox.js";
import { useModel } from "../state/model.js";
import { linkTo } from "../state/route.js";
import { useSelected, useStore } from "../state/store.js";
import { openLaunchDialog } from "./chrome.js";
import { ResumeButton } from "./EndedPane.js";
import { useCounts } from "./Header.js";
import { FailedLaunch } from "./LaunchPane.js";
import { Ago, Elapsed, Empty, Glyph, Who } from "./parts.js";

const MAX_QUESTIONS = 10;
const THREADS_AT_A_TIME = 20;
const EARLIER_NEWS = 3;

export function InboxPane(): ReactNode {
  return (
    <div className="page">
      <h2>Inbox</h2>
      <NeedsYou />
      <Unreachable />
      <SinceLastLook />
      <NothingNew />
    </div>
  );
}

function NeedsYou(): ReactNode {
  const { overview } = useModel();
  const { error } = useOpenQuestions("all");
  const count = useSelected(overview.waiting, ({ length }) => length);
  return (
    <section className="needs-you" aria-label="Needs you" tabIndex={-1}>
      {count > 0 && <h3>Needs you</h3>}
      <Questions scope="all" heading={asker} limit={MAX_QUESTIONS} growsDown />
      {error && <WaitingAgents />}
      {count > MAX_QUESTIONS && <p className="ah-soft">{count} agents wait. The others come up as you answer.</p>}
    </section>
  );
}

function asker({ workspaceId, terminalId, agentId, askedAt }: Question): ReactNode {
  return (
    <div className="byline">
      <AgentIcon agentId={agentId} />
      <Who someone={{ workspaceId, terminalId, agentId }} linked />
      <Elapsed since={askedAt} />
    </div>
  );
}

/** What the bindings tell, when the questions themselves cannot be read. */
function WaitingAgents(): ReactNode {
  const waiting = useStore(useModel().overview.waiting);
  const { phase } = useMirrorStatus();
  return phase === "live" && waiting.slice(0, MAX_QUESTIONS).map((it) => <Brief key={it.terminalId} binding={it} />);
}

function Brief({ binding }: { binding: Binding }): ReactNode {
  return (
    <div className="item">
      <div className="byline">
        <AgentIcon {...binding} />
        <Who someone={binding} linked />
      </div>
      <p className="ah-prose">{binding.detail}</p>
    </div>
  );
}

function Unreachable(): ReactNode {
  const byHost = Map.groupBy(useStore(useModel().overview.unreachable), ({ host }) => host);
  return [...byHost].map(([host, { length }]) => (
    <p key={host} className="notice">
      <b>{host || "A host"} is out of reach.</b> Its {counted(length, "agent")} may be working on, waiting or gone. News
      from there comes when it is back.
    </p>
  ));
}

function SinceLastLook(): ReactNode {
  const { inbox, launches, ended } = useModel();
  const threads = [...(useStore(inbox.threads)?.values() ?? [])];
  const failed = useStore(launches.failed);
  const problems = [useStore(inbox.feed.problem), useStore(ended.problem)];
  const { phase } = useMirrorStatus();
  const [limit, setLimit] = useState(THREADS_AT_A_TIME);
  const problem = <Problem text={phase === "live" ? problems.find(Boolean) : undefined} />;
  if (threads.length + failed.length === 0) return problem;
  return (
    <section className="news" aria-label="Since you last looked" tabIndex={-1}>
      <div className="section-head">
        <h3>Since you last looked</h3>
        {threads.length > 0 && (
          <Button look="quiet" onClick={() => inbox.markSeen(threads)}>
            Mark all as seen
          </Button>
        )}
      </div>
      {problem}
      <ul>
        {failed.map((launch) => (
          <li key={launch.id} className="item">
            <FailedLaunch launch={launch} />
          </li>
        ))}
        {threads.slice(0, limit).map((thread) => (
          <ThreadItem key={thread.key} thread={thread} />
        ))}
      </ul>
      {threads.length > limit && (
        <Button onClick={() => setLimit(limit + THREADS_AT_A_TIME)}>Show more ({threads.length - limit})</Button>
      )}
    </section>
  );
}

const ThreadItem = memo(function ThreadItem({ thread }: { thread: Thread }): ReactNode {
  const model = useModel();
  const [latest, ...earlier] = thread.news;
  // Of a death the host keeps no name, which an earlier turn may have.
  const someone = thread.news.find(({ terminalId }) => terminalId) ?? latest;
  const to = useSelected(model.names, () => linkTo(model.routeTo(someone)));
  return (
    <li className="item">
      <div className="byline">
        <AgentIcon agentId={latest.agentId} />
        <Who someone={someone} linked />
        <Verdict news={latest} />
        <Ago at={latest.at} />
      </div>
      <div className="said">
        {latest.prompt && <p className="asked clip">{latest.prompt}</p>}
        {latest.status === TurnStatus.COMPLETED ? <Markdown text={latest.text} /> : <p className="ah-prose">{latest.text}</p>}
        {earlier.slice(0, EARLIER_NEWS).map((news) => (
          <p key={news.id} className="earlier">
            <Verdict news={news} />
            <bdi className="clip">{news.text || news.prompt}</bdi>
          </p>
        ))}
        {earlier.length > EARLIER_NEWS && <p className="earlier">and {summary(earlier.slice(EARLIER_NEWS))}</p>}
        <div className="actions">
          <a className="ah-button" href={to}>
            Open
          </a>
          <ResumeButton {...someone} />
          {/* The second half of a double click would land on the next, unread. */}
          <Button look="quiet" onClick={({ detail }) => detail <= 1 && model.inbox.markSeen([thread])}>
            Mark as seen
          </Button>
        </div>
      </div>
    </li>
  );
});

function Verdict({ news: { status, word } }: { news: News }): ReactNode {
  const tone = status === TurnStatus.COMPLETED ? "good" : status === TurnStatus.INTERRUPTED ? "" : "bad";
  return <span className={`verdict ${tone}`}>{word}</span>;
}

function summary(all: readonly News[]): string {
  return [...Map.groupBy(all, ({ word }) => word.toLowerCase())].map(([word, { length }]) => `${length} more ${word}`).join(", ");
}

function NothingNew(): ReactNode {
  const { overview, inbox } = useModel();
  const { phase } = useMirrorStatus();
  const { waiting, unseen } = useCounts();
  const isRead = useSelected(inbox.threads, Boolean);
  const [agents, working] = [useStore(overview.agentCount), useStore(overview.workingCount)];
  if (waiting + unseen > 0) return null;
  if (phase !== "live" || !isRead) return <Empty title={phase === "stale" || phase === "refused" ? "Waiting for the host" : "Loading…"} />;
  if (agents > 0) {
    return (
      <Empty title="Nothing needs you">
        <Glyph name="check" size={30} />
        <p>{working > 0 && `${counted(working, "agent is", "agents are")} working. `}Questions, replies and failures come here.</p>
      </Empty>
    );
  }
  return (
    <Empty title="No agents are running">
      <p>Launch one here, or from a terminal. It appears as soon as it starts.</p>
      <pre className="command">agenthost ask echo &quot;hello&quot;</pre>
      <Button look="primary" onClick={openLaunchDialog}>
        Launch an agent
      </Button>
    </Empty>
  );
}
