import type { Timestamp } from "@bufbuild/protobuf/wkt";
import { type CallOptions, type Client, Code, ConnectError } from "@connectrpc/connect";

import type { AgentService, Turn } from "../gen/agenthost/v1/agent_service_pb.js";
import { compareTimestamps } from "../time.js";
import { isTurnOpen, type TurnFilter } from "../turns.js";

export const PAGE_SIZE = 20;

export interface Listing {
  /** Latest first. */
  readonly turns: readonly Turn[];
  /** Leads to older turns. Empty if there are none. */
  readonly pageToken: string;
}

/** The readings that a conversation makes of ListTurns. */
export class Pages {
  readonly #agents: Client<typeof AgentService>;
  readonly #filter: TurnFilter;

  constructor(agents: Client<typeof AgentService>, filter: TurnFilter) {
    this.#agents = agents;
    this.#filter = filter;
  }

  /** The latest page, and more if a long queue has pushed the running turn out of it. */
  first(options: CallOptions): Promise<Listing> {
    return this.#read({}, options, (page) => page.some((turn) => turn.startedAt && !isTurnOpen(turn)));
  }

  /**
   * Every turn that can be new or changed to one who knows `known`, however many pages that takes. Unless it is
   * `routine` it reads to the end of the page, for a turn that was reported late.
   */
  news(known: readonly Turn[], routine: boolean, options: CallOptions): Promise<Listing> {
    const since = oldestThatCanChange(known);
    const isOlder = ({ createdAt }: Turn) => compareTimestamps(createdAt, since) < 0;
    return this.#read(routine ? { since } : {}, options, (page) => page.some(isOlder));
  }

  older(pageToken: string, options: CallOptions): Promise<Listing> {
    return this.#read({ pageToken }, options, (page) => page.length > 0);
  }

  async #read(more: TurnFilter, options: CallOptions, isLast: (page: Turn[]) => boolean): Promise<Listing> {
    const turns: Turn[] = [];
    let absent = "";
    const onHeader = (headers: Headers) => void (absent ||= headers.get("agenthost-missing-hosts") ?? "");
    for (let { pageToken } = more; ;) {
      const request = { ...this.#filter, ...more, pageSize: PAGE_SIZE, pageToken };
      const page = await this.#agents.listTurns(request, { ...options, onHeader });
      turns.push(...page.turns);
      // A gateway's list leaves out a host that may have them.
      if (absent && turns.length === 0) throw new ConnectError(`${absent} does not answer.`, Code.Unavailable);
      pageToken = page.nextPageToken;
      if (!pageToken || isLast(page.turns)) return { turns, pageToken };
    }
  }
}

/** When the oldest open turn was created, or with none open the latest turn. */
function oldestThatCanChange(turns: readonly Turn[]): Timestamp | undefined {
  const dated = turns.filter(({ createdAt }) => createdAt).sort((a, b) => compareTimestamps(a.createdAt, b.createdAt));
  return (dated.find(isTurnOpen) ?? dated.at(-1))?.createdAt;
}
