import {
  type AgentHost,
  AgentState,
  type Binding,
  type BindingChange,
  compareTimestamps,
  type Terminal,
} from "@agenthost/client";

import { CALL_TIMEOUT_MS } from "../kit.js";
import { agentNames, ending, shortId } from "./names.js";
import { Poller } from "./polling.js";
import { type ProcessLists, readProcessLists } from "./processes.js";
import { Store } from "./store.js";
import { TerminalLists } from "./terminals.js";

export interface Row {
  readonly terminalId: string;
  /** No other row of its workspace has it. */
  readonly name: string;
  readonly terminal?: Terminal;
}

export interface Group {
  readonly workspaceId: string;
  /** Behind a gateway, the host that its agents run on. */
  readonly host: string;
  readonly rows: readonly Row[];
  /** How many background processes it has, and how many of them run. */
  readonly processes: number;
  readonly running: number;
}

/** A burst of changes rearranges the lists once. Rows show their own changes without this delay. */
const REARRANGE_MS = 16;
const PROCESS_POLL_MS = 2000;

const byName = new Intl.Collator(undefined, { numeric: true }).compare;

/** The order of things in the sidebar, derived from the mirror and the lists of terminals and processes. */
export class Overview {
  readonly groups = new Store<readonly Group[]>([]);
  /** Longest wait first. */
  readonly waiting = new Store<readonly Binding[]>([]);
  /** Agents on hosts that a gateway cannot reach. */
  readonly unreachable = new Store<readonly Binding[]>([]);
  readonly processes = new Store<ProcessLists>(new Map());
  readonly agentCount = new Store(0);
  readonly workingCount = new Store(0);

  readonly #host: AgentHost;
  readonly #groups = new Map<string, Group>();
  readonly #outdated = new Set<string>();
  #terminals: TerminalLists | undefined;
  #processPoller: Poller | undefined;
  #timer: ReturnType<typeof setTimeout> | undefined;

  constructor(host: AgentHost) {
    this.#host = host;
  }

  start(): () => void {
    const terminals = new TerminalLists(this.#host, (workspaceId) => this.#rearrangeSoon(workspaceId));
    this.#terminals = terminals;
    const processes = new Poller(PROCESS_POLL_MS, (signal) => this.#readProcesses(signal));
    this.#processPoller = processes;
    const stopChanges = this.#host.mirror.onChange((change) => this.#follow(change));
    // At once, or the page would be live and empty for a moment.
    const stopStatus = this.#host.mirror.onStatus(() => this.#rearrange());
    return () => {
      stopChanges();
      stopStatus();
      terminals.stop();
      processes.stop();
    };
  }

  /** Call it after opening or closing a terminal. */
  refresh(workspaceId: string): void {
    this.#terminals?.refresh(workspaceId);
  }

  group(workspaceId: string): Group | undefined {
    return this.#groups.get(workspaceId);
  }

  refreshProcesses(): void {
    this.#processPoller?.now();
  }

  async #readProcesses(signal: AbortSignal): Promise<void> {
    // The banner tells of a lost host, and the next round tries again.
    const lists = await readProcessLists(this.#host, { signal, timeoutMs: CALL_TIMEOUT_MS }).catch(() => undefined);
    if (!lists) return;
    for (const workspaceId of [...this.processes.value.keys(), ...lists.keys()]) this.#rearrangeSoon(workspaceId);
    this.processes.set(lists);
  }

  #follow({ before, after }: BindingChange): void {
    const workspaceId = before?.agentId === after?.agentId ? undefined : (after ?? before)?.workspaceId;
    if (workspaceId !== undefined) this.refresh(workspaceId);
    this.#rearrangeSoon(workspaceId);
  }

  #rearrangeSoon(workspaceId: string | undefined): void {
    if (workspaceId !== undefined) this.#outdated.add(workspaceId);
    this.#timer ??= setTimeout(() => this.#rearrange(), REARRANGE_MS);
  }

  #rearrange(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    const regrouped = [...this.#outdated].filter((workspaceId) => this.#regroup(workspaceId));
    this.#outdated.clear();
    if (regrouped.length > 0) {
      const name = ({ workspaceId }: Group) => `${ending(workspaceId)} ${workspaceId}`;
      this.groups.set([...this.#groups.values()].sort((a, b) => byName(name(a), name(b))));
    }

    const { mirror } = this.#host;
    const all = mirror.workspaceIds().flatMap((workspaceId) => mirror.bindings(workspaceId));
    const waiting = all
      .filter(({ state, unreachable }) => state === AgentState.WAITING && !unreachable)
      .sort((a, b) => compareTimestamps(a.stateSince, b.stateSince));
    if (!sameItems(waiting, this.waiting.value, Object.is)) this.waiting.set(waiting);
    const unreachable = all.filter((binding) => binding.unreachable);
    if (!sameItems(unreachable, this.unreachable.value, Object.is)) this.unreachable.set(unreachable);
    this.agentCount.set(all.length);
    this.workingCount.set(all.filter(({ state, unreachable }) => state === AgentState.WORKING && !unreachable).length);
  }

  /** Whether the group changed. Rows stay in the order their terminals opened, so none moves under the pointer. */
  #regroup(workspaceId: string): boolean {
    const byTerminal = new Map<string, Row>();
    const bindings = this.#host.mirror.bindings(workspaceId);
    const names = agentNames(bindings);
    const terminals = this.#terminals?.byWorkspace.get(workspaceId) ?? [];
    const hasOtherShells = terminals.filter(({ terminalId }) => !names.has(terminalId)).length > 1;
    for (const terminal of terminals) {
      const { terminalId } = terminal;
      const name = hasOtherShells ? `terminal · ${shortId(terminalId)}` : "terminal";
      byTerminal.set(terminalId, { terminalId, terminal, name });
    }
    for (const [terminalId, name] of names) byTerminal.set(terminalId, { ...byTerminal.get(terminalId), terminalId, name });
    const rows = [...byTerminal.values()];
    const old = this.#groups.get(workspaceId);
    const list = this.processes.value.get(workspaceId) ?? [];
    const [processes, running] = [list.length, list.filter((process) => process.running).length];
    if (rows.length === 0 && processes === 0) return this.#groups.delete(workspaceId);
    if (old?.processes === processes && old.running === running && sameItems(rows, old.rows, sameRow)) return false;
    this.#groups.set(workspaceId, { workspaceId, host: bindings[0]?.host ?? "", rows, processes, running });
    return true;
  }
}

function sameRow(a: Row, b: Row): boolean {
  return a.terminalId === b.terminalId && a.name === b.name && !a.terminal === !b.terminal;
}

function sameItems<Item>(a: readonly Item[], b: readonly Item[], same: (a: Item, b: Item) => boolean): boolean {
  return a.length === b.length && a.every((item, index) => same(item, b[index] as Item));
}
