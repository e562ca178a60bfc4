import { useCallback, useSyncExternalStore } from "react";

import type { Binding } from "../gen/agenthost/v1/binding_pb.js";
import type { Mirror, MirrorStatus } from "../mirror.js";
import { useAgentHost } from "./context.js";

/** A workspace's live agents, oldest first. It renders again when one of them changes. */
export function useTerminalAgentBindings(workspaceId: string): readonly Binding[] {
  const { mirror } = useAgentHost();
  const subscribe = useCallback(
    (changed: () => void) => mirror.onWorkspace(workspaceId, changed),
    [mirror, workspaceId],
  );
  const read = () => mirror.bindings(workspaceId);
  return useSyncExternalStore(subscribe, read, read);
}

/** The agent in one terminal, if any. It renders again when that one changes. */
export function useTerminalAgentBinding(workspaceId: string, terminalId: string): Binding | undefined {
  return useTerminal(terminalId, (mirror) => mirror.binding(workspaceId, terminalId));
}

/** The workspaces that have a live agent, sorted. */
export function useWorkspaceIds(): readonly string[] {
  const { mirror } = useAgentHost();
  const subscribe = useCallback((changed: () => void) => mirror.onChange(changed), [mirror]);
  const read = () => mirror.workspaceIds();
  return useSyncExternalStore(subscribe, read, read);
}

/** Whether what the other hooks return is current. */
export function useMirrorStatus(): MirrorStatus {
  return useStatus((status) => status);
}

export function useTerminal<Value>(terminalId: string, select: (mirror: Mirror) => Value): Value {
  const { mirror } = useAgentHost();
  const subscribe = useCallback((changed: () => void) => mirror.onTerminal(terminalId, changed), [mirror, terminalId]);
  const read = () => select(mirror);
  return useSyncExternalStore(subscribe, read, read);
}

export function useStatus<Value>(select: (status: MirrorStatus) => Value): Value {
  const { mirror } = useAgentHost();
  const subscribe = useCallback((changed: () => void) => mirror.onStatus(changed), [mirror]);
  const read = () => select(mirror.status);
  return useSyncExternalStore(subscribe, read, read);
}
