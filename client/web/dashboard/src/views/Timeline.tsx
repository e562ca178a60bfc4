import type { Binding, ExplainEntry } from "@agenthost/client";
import { useAgentHost } from "@agenthost/client/react";
import { timestampDate } from "@bufbuild/protobuf/wkt";
import type { CallOptions } from "@connectrpc/connect";
import { type ReactNode, useCallback } from "react";

import { Problem } from "../kit.js";
import { usePolled } from "../state/hooks.js";

/** Why the host believes what it does about a terminal, latest first. */
export function Timeline({ terminalId, binding }: { terminalId: string; binding?: Binding }): ReactNode {
  const host = useAgentHost();
  const read = useCallback((options: CallOptions) => host.agents.explain({ terminalId }, options), [host, terminalId]);
  // Ignored evidence changes no binding, so it takes polling to see it.
  const { value, error } = usePolled(read, 2000, binding);
  const facts = { Terminal: terminalId, Session: binding?.agentSessionId, Process: binding?.pid };
  return (
    <section className="timeline" aria-label="Evidence" tabIndex={0}>
      <dl className="ah-facts">
        {Object.entries(facts).map(
          ([name, fact]) =>
            Boolean(fact) && (
              <div key={name}>
                <dt>{name}</dt>
                <dd className="ah-verbatim">{fact}</dd>
              </div>
            ),
        )}
      </dl>
      <Problem text={error} />
      {value?.hints.map((hint) => (
        <p key={hint} className="hint">
          {hint}
        </p>
      ))}
      {value?.entries.length === 0 && <p className="ah-soft">Nothing has happened in this terminal yet.</p>}
      <ol>{value?.entries.map((entry, index) => <Entry key={index} entry={entry} />).reverse()}</ol>
    </section>
  );
}

function Entry({ entry: { at, source, evidence, applied, reason, count } }: { entry: ExplainEntry }): ReactNode {
  return (
    <li className={applied ? "applied" : "ignored"}>
      <p className="ah-soft">
        {at && timestampDate(at).toLocaleTimeString()} · {source} · {applied ? "applied" : "ignored"}
        {count > 1 && ` · ${count} times`}
      </p>
      <b>{reason}</b>
      <p className="ah-soft">{evidence}</p>
    </li>
  );
}
