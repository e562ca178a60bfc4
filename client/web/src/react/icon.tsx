import { memo, type ReactNode } from "react";

import { AgentState } from "../gen/agenthost/v1/binding_pb.js";
import { bindingLabel } from "../states.js";
import { useStatus, useTerminal } from "./hooks.js";
import { type Mark, markOf } from "./marks.js";

interface Appearance {
  /** In pixels. Default: 24. */
  size?: number;
  className?: string;
  /** Your own marks, by agent id. */
  marks?: ReadonlyMap<string, Mark>;
}

export interface AgentIconProps extends Appearance {
  /** Unset: a terminal with no agent. */
  agentId?: string;
  state?: AgentState;
  /** Shown in place of the state. */
  hibernated?: boolean;
  /** Its host is out of a gateway's reach. Shown in place of the state. */
  unreachable?: boolean;
  /** The state is only the last one known. */
  stale?: boolean;
}

export interface PaneIconProps extends Appearance {
  workspaceId: string;
  terminalId: string;
}

/** The agent's mark and state while one is bound to the terminal, and a terminal glyph otherwise. */
export const PaneIcon = memo(function PaneIcon({ workspaceId, terminalId, ...appearance }: PaneIconProps): ReactNode {
  const agentId = useTerminal(terminalId, (mirror) => mirror.binding(workspaceId, terminalId)?.agentId);
  const state = useTerminal(terminalId, (mirror) => mirror.binding(workspaceId, terminalId)?.state);
  const hibernated = useTerminal(terminalId, (mirror) => mirror.binding(workspaceId, terminalId)?.hibernated);
  const unreachable = useTerminal(terminalId, (mirror) => mirror.binding(workspaceId, terminalId)?.unreachable);
  const stale = useStatus(({ phase }) => phase === "stale" || phase === "refused");
  return <AgentIcon {...{ agentId, state, hibernated, unreachable, stale }} {...appearance} />;
});

/** What PaneIcon draws, from plain values. It needs no provider and no style sheet. */
export function AgentIcon(props: AgentIconProps): ReactNode {
  const { agentId, state, hibernated, unreachable, stale = false, size = 24, className, marks } = props;
  const word = agentId && state !== undefined ? bindingLabel({ state, hibernated, unreachable }) : undefined;
  const label = [agentId || "terminal", word, stale && "last known"].filter(Boolean).join(", ");
  return (
    <svg
      role="img"
      aria-label={label}
      data-state={word}
      className={className}
      width={size}
      height={size}
      viewBox="0 0 24 24"
      opacity={stale ? 0.5 : undefined}
      strokeLinecap="round"
      strokeLinejoin="round"
    >
      {agentId ? <Tile {...(marks?.get(agentId) ?? markOf(agentId))} /> : GLYPH}
      {agentId && state !== undefined && (unreachable ? NO_ENTRY : hibernated ? MOON : BADGES[state])}
    </svg>
  );
}

function Tile({ letters, color }: Mark): ReactNode {
  return (
    <>
      <rect x="0.5" y="1" width="20" height="20" rx="5.5" fill={color} />
      <text
        x="10.2"
        y="14.2"
        fill="#fff"
        fontFamily="system-ui, sans-serif"
        fontSize="10"
        fontWeight="600"
        textAnchor="middle"
      >
        {letters}
      </text>
    </>
  );
}

const GLYPH = (
  <g fill="none" stroke="currentColor" strokeWidth="1.5">
    <rect x="1.25" y="2.75" width="18.5" height="16.5" rx="4" />
    <path d="m5.5 8 3.2 3-3.2 3M11 14.5h4.5" />
  </g>
);

// A badge is cut out of the tile in the colour behind the icon.
const HALO = { stroke: "var(--agenthost-backdrop, Canvas)", strokeWidth: 2, paintOrder: "stroke" };

const MOON = <path d="M18.2 14a4.7 4.7 0 1 0 5.1 5.4 3.9 3.9 0 0 1-5.1-5.4z" fill="#7b8594" style={HALO} />;

const NO_ENTRY = (
  <>
    <circle cx="18.6" cy="18.6" r="4.9" fill="#667080" style={HALO} />
    <path d="M16.2 18.6H21" stroke="#fff" strokeWidth="1.7" />
  </>
);

/** Each state has a shape of its own, so that colour is never the only sign. */
const BADGES: Partial<Record<AgentState, ReactNode>> = {
  [AgentState.IDLE]: (
    <>
      <circle cx="19" cy="19" r="3.6" fill="var(--agenthost-backdrop, Canvas)" style={HALO} />
      <circle cx="19" cy="19" r="2.7" fill="none" stroke="#7b8594" strokeWidth="1.6" />
    </>
  ),
  [AgentState.WORKING]: (
    <>
      <circle cx="18.6" cy="18.6" r="4.9" fill="#2570e8" style={HALO} />
      <path d="M17.2 16.4v4.4l3.8-2.2z" fill="#fff" stroke="#fff" strokeWidth="0.6" />
    </>
  ),
  [AgentState.WAITING]: (
    <>
      <path d="M17.4 13.2q1-1.4 2 0l4.3 8.4q.6 1.7-1.1 1.8h-8.4q-1.7-.1-1.1-1.8z" fill="#f5b324" style={HALO} />
      <path d="M18.4 16v2.9m0 2.2v.1" stroke="#2b1d00" strokeWidth="1.5" />
    </>
  ),
  [AgentState.FAILED]: (
    <>
      <rect x="14" y="14" width="9.4" height="9.4" rx="1.8" fill="#d92d3a" style={HALO} />
      <path d="m16.9 16.9 3.6 3.6m0-3.6-3.6 3.6" stroke="#fff" strokeWidth="1.5" />
    </>
  ),
  [AgentState.SUSPENDED]: (
    <>
      <circle cx="18.6" cy="18.6" r="4.9" fill="#667080" style={HALO} />
      <path d="M17.2 16.8v3.6m2.8-3.6v3.6" stroke="#fff" strokeWidth="1.5" />
    </>
  ),
};
