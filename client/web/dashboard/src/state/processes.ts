import type { AgentHost, Process } from "@agenthost/client";
import type { CallOptions } from "@connectrpc/connect";

/** Each workspace's background processes, oldest first. */
export type ProcessLists = ReadonlyMap<string, readonly Process[]>;

export async function readProcessLists(host: AgentHost, options: CallOptions): Promise<ProcessLists> {
  const lists = new Map<string, Process[]>();
  let pageToken = "";
  do {
    const page = await host.processes.listProcesses({ pageSize: 1000, pageToken }, options);
    for (const process of page.processes) {
      const list = lists.get(process.workspaceId) ?? [];
      list.push(process);
      if (process.workspaceId) lists.set(process.workspaceId, list);
    }
    pageToken = page.nextPageToken;
  } while (pageToken);
  return lists;
}
