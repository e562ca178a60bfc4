import { AgentState } from "./gen/agenthost/v1/binding_pb.js";

const LABELS: Partial<Record<AgentState, string>> = {
  [AgentState.IDLE]: "idle",
  [AgentState.WORKING]: "working",
  [AgentState.WAITING]: "waiting",
  [AgentState.FAILED]: "failed",
  [AgentState.SUSPENDED]: "suspended",
};

/** One English word for a state. A state from a newer host is "unknown". */
export function stateLabel(state: AgentState): string {
  return LABELS[state] ?? "unknown";
}

/** As `stateLabel`, but it tells a hibernated agent from an idle one, and gives no state that is out of reach. */
export function bindingLabel(binding: { state: AgentState; hibernated?: boolean; unreachable?: boolean }): string {
  const { state, hibernated, unreachable } = binding;
  if (unreachable) return "unreachable";
  return hibernated ? "hibernated" : stateLabel(state);
}
