import type { Binding } from "@agenthost/client";

/** For each workspace, the shortest end of its path that no other has. An id that is no path is its own name. */
export function workspaceNames(workspaceIds: Iterable<string>): Map<string, string> {
  const names = new Map<string, string>();
  let unnamed = [...new Set(workspaceIds)];
  for (let depth = 1; unnamed.length > 0; depth++) {
    const alike = Map.groupBy(unnamed, (id) => ending(id, depth));
    unnamed = [];
    for (const [name, ids] of alike) {
      for (const id of ids) {
        if (ids.length === 1 || name === id) names.set(id, name);
        else unnamed.push(id);
      }
    }
  }
  return names;
}

export function ending(id: string, depth = 1): string {
  const parts = id.split("/");
  return (id.startsWith("/") && depth < parts.length && parts.slice(-depth).join("/")) || id;
}

export type Named = Pick<Binding, "agentId"> & Partial<Pick<Binding, "name" | "branch">>;

/** What an agent is called wherever it is, such as "reviewer" or "claude · fix-tests". */
export function ownName({ agentId, name, branch }: Named): string {
  return name || [agentId || "agent", branch].filter(Boolean).join(" · ");
}

export const shortId = (id: string): string => `#${id.slice(-4)}`;

/** In the order in which a person would think of them. The last always differs. */
const DIFFERENCES: ((binding: Binding) => string)[] = [
  ({ definitionId }) => (definitionId.startsWith("custom:") ? definitionId.slice("custom:".length) : ""),
  ({ model }) => model,
  ({ reuseKey }) => (reuseKey.startsWith("dashboard-") ? "" : reuseKey),
  ({ terminalId }) => shortId(terminalId),
  ({ terminalId }) => terminalId,
];

/** A name for each of one workspace's agents, by terminal. Those that look alike get the part that differs. */
export function agentNames(bindings: readonly Binding[]): Map<string, string> {
  const names = new Map<string, string>();
  for (const [name, alike] of Map.groupBy(bindings, ownName)) {
    const differs = alike.length > 1 ? DIFFERENCES.find((of) => new Set(alike.map(of)).size === alike.length) : undefined;
    for (const binding of alike) names.set(binding.terminalId, [name, differs?.(binding)].filter(Boolean).join(" · "));
  }
  return names;
}
