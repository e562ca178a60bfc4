import { Store } from "./store.js";

/** A terminal, or without `terminalId` a whole workspace. */
export interface Place {
  readonly workspaceId: string;
  readonly terminalId?: string;
}

function restore(): Place | undefined {
  const workspaceId = sessionStorage.getItem("workspace");
  return workspaceId ? { workspaceId, terminalId: sessionStorage.getItem("terminal") || undefined } : undefined;
}

export const selection = new Store(restore());

export function select(place: Place | undefined): void {
  sessionStorage.setItem("workspace", place?.workspaceId ?? "");
  sessionStorage.setItem("terminal", place?.terminalId ?? "");
  selection.set(place && { workspaceId: place.workspaceId, terminalId: place.terminalId });
}

export function samePlace(a: Place | undefined, b: Place): boolean {
  return a?.workspaceId === b.workspaceId && a.terminalId === b.terminalId;
}
