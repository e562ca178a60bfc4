import { ConnectError } from "@agenthost/client";

export function describeError(error: unknown): string {
  const { cause, rawMessage } = ConnectError.from(error);
  // Browsers word a network failure each in their own way, but all throw a TypeError.
  return cause instanceof TypeError && error !== cause ? "The host did not answer. Is it running?" : rawMessage;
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

/** A path's last part. Any other id is its own name. */
export function workspaceName(workspaceId: string): string {
  return (workspaceId.startsWith("/") && workspaceId.split("/").findLast(Boolean)) || workspaceId;
}

export function describeExit(code: number, signal: number): string {
  return signal ? `Ended by signal ${signal}` : `Exited with code ${code}`;
}

/** Not `crypto.randomUUID`, which a page served without TLS off localhost does not have. */
export function randomId(): string {
  return [...crypto.getRandomValues(new Uint32Array(4))].map((part) => part.toString(36)).join("");
}
