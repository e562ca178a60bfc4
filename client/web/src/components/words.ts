// What the components tell a person. The host words its messages for programmers, and names the fields of its API.

import { Code, ConnectError, errorReason, TurnStatus, type Usage } from "../index.js";

const BY_REASON: Partial<Record<string, string>> = {
  STALE_QUESTION: "That question was answered or withdrawn before your answer arrived, so your answer was not used.",
  NO_AGENT: "The agent has ended.",
  TERMINAL_NOT_FOUND: "The terminal has been closed.",
  EXTERNAL_TERMINAL: "Another program owns this terminal. Type there.",
};

const REWORDINGS: [RegExp, string][] = [
  [/^(With no `cwd`.*?, but|`cwd`)/, "The folder"],
  [/is no absolute path of a folder on the host/g, "does not exist on the host"],
  [/pass another `cwd`/g, "choose another folder"],
  [/Pass a `cwd` inside one, or no `worktree`/g, "Choose a folder inside one, or leave the branch empty"],
  [/Raise `timeout`, or run/g, "Run"],
  [/Leave out `model`/g, "Leave the model empty"],
  [/set `command` under/g, "set its command in the config file, under"],
  [/Its `not_before` has not come yet/g, "It is set for later"],
  [/within `queue_timeout`/g, "in time"],
  [/(the launch's|its) `close_after` passed/g, "its time was up"],
  [/(See|Answer) it with `agenthost attach[^`]*`/g, "$1 it in its terminal"],
  [/^`worktree`/, "The branch"],
  [/^`(name|model|policy|path)`/, "The $1"],
];

const API_WORD = /`[a-z]+(_[a-z]+)+`|`(cwd|timeout|env)`|\b(GetOrCreate|List[A-Z]\w+|[Cc]all Explain)\b/;

/** A message of the host's, without advice that only a program could follow. */
export function plainWords(message: string): string {
  const [first = "", ...screen] = message.split("\n");
  const reworded = REWORDINGS.reduce((text, [pattern, plain]) => text.replace(pattern, plain), first);
  const sentences = reworded.split(/(?<=\.) (?=[A-Z])/).filter((sentence, at) => at === 0 || !API_WORD.test(sentence));
  return [sentences.join(" "), ...screen].join("\n");
}

/** Why a call failed, for a person who does not know the API. */
export function describeError(error: unknown): string {
  const { cause, code, rawMessage } = ConnectError.from(error);
  // Browsers word a network failure each in their own way, but all throw a TypeError.
  if (cause instanceof TypeError && error !== cause) return "The host did not answer. Is it running?";
  if (code === Code.PermissionDenied) return "Your sign-in does not allow this.";
  if (code === Code.Unimplemented) return "This host cannot do that. It may need an upgrade.";
  return BY_REASON[errorReason(error) ?? ""] ?? plainWords(rawMessage);
}

export function describeExit(code: number, signal: number): string {
  if (code < 0) return "Ended";
  return signal ? `Ended by signal ${signal}` : `Exited with code ${code}`;
}

const OUTCOMES: Partial<Record<TurnStatus, string>> = {
  [TurnStatus.QUEUED]: "Queued",
  [TurnStatus.RUNNING]: "Working",
  [TurnStatus.WAITING]: "Waiting for an answer",
  [TurnStatus.COMPLETED]: "Finished",
  [TurnStatus.INTERRUPTED]: "Interrupted",
  [TurnStatus.FAILED]: "Failed",
  [TurnStatus.AGENT_EXITED]: "Cut short",
  [TurnStatus.NOT_DELIVERED]: "Not delivered",
};

export function describeOutcome(status: TurnStatus): string {
  return OUTCOMES[status] ?? "Outcome unknown";
}

/** `coarse` leaves out seconds, so that a long list does not change every second. */
export function formatSpan(ms: number, coarse = false): string {
  const seconds = Math.max(0, Math.floor(ms / 1000));
  const [minutes, hours, days] = [Math.floor(seconds / 60), Math.floor(seconds / 3600), Math.floor(seconds / 86_400)];
  if (days > 0) return `${days}d ${hours % 24}h`;
  if (hours > 0) return `${hours}h ${minutes % 60}m`;
  if (minutes > 0) return coarse ? `${minutes}m` : `${minutes}m ${seconds % 60}s`;
  return coarse ? "" : `${seconds}s`;
}

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

/** The sum of what the agent stated. Empty if it stated nothing. */
export function describeUsage(usages: readonly (Usage | undefined)[]): string {
  const told = usages.filter((usage) => usage !== undefined);
  if (told.length === 0) return "";
  const sum = (of: (usage: Usage) => bigint | number) => told.reduce((total, usage) => total + Number(of(usage)), 0);
  const sent = sum((usage) => usage.inputTokens + usage.cacheReadTokens + usage.cacheWriteTokens);
  const tokens = `${compact.format(sent)} tokens in, ${compact.format(sum((usage) => usage.outputTokens))} out`;
  if (told.every(({ costUsd }) => costUsd === undefined)) return tokens;
  const cost = sum(({ costUsd }) => costUsd ?? 0);
  return `${tokens} · $${cost.toFixed(cost > 0 && cost < 0.1 ? 4 : 2)}`;
}

export function counted(count: number, one: string, many = `${one}s`): string {
  return `${count.toLocaleString("en")} ${count === 1 ? one : many}`;
}

/** Not `crypto.randomUUID`, which a page served without TLS off localhost does not have. */
export function randomId(): string {
  return [...crypto.getRandomValues(new Uint32Array(4))].map((part) => part.toString(36)).join("");
}
