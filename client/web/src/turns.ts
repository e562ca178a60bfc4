import type { MessageInitShape } from "@bufbuild/protobuf";
import type { CallOptions, Client } from "@connectrpc/connect";

import type { AgentService, ListTurnsRequestSchema, Turn } from "./gen/agenthost/v1/agent_service_pb.js";
import { TurnStatus } from "./gen/agenthost/v1/binding_pb.js";

export type TurnFilter = Exclude<MessageInitShape<typeof ListTurnsRequestSchema>, { $typeName: string }>;

/** Whether the turn has yet to end: it is queued, running or waiting. */
export function isTurnOpen({ status }: Turn): boolean {
  return status === TurnStatus.QUEUED || status === TurnStatus.RUNNING || status === TurnStatus.WAITING;
}

export async function* listTurns(
  agents: Client<typeof AgentService>,
  filter: TurnFilter,
  options?: CallOptions,
): AsyncGenerator<Turn, void> {
  let { pageToken } = filter;
  do {
    const page = await agents.listTurns({ ...filter, pageToken }, options);
    yield* page.turns;
    pageToken = page.nextPageToken;
  } while (pageToken);
}
