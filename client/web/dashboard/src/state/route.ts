import { Store } from "./store.js";

const VIEWS = ["inbox", "ended", "workspace", "agent", "conversation", "launch"] as const;

/** What the main pane shows. It is the URL's fragment, so that Back, a bookmark and a new tab all work. */
export interface Route {
  readonly view: (typeof VIEWS)[number];
  readonly workspace?: string;
  readonly terminal?: string;
  /** An agent's own id for a conversation. */
  readonly session?: string;
  readonly launch?: string;
}

function read(): Route {
  const { view, workspace, terminal, session, launch } = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  return { view: VIEWS.find((known) => known === view) ?? "inbox", workspace, terminal, session, launch };
}

export const route = new Store(read());
addEventListener("hashchange", () => route.set(read()));

export function linkTo({ view, workspace, terminal, session, launch }: Route): string {
  const given = Object.entries({ view, workspace, terminal, session, launch }).filter(([, value]) => value);
  return `#${new URLSearchParams(given as string[][])}`;
}

export function go(to: Route, how: "pushState" | "replaceState" = "pushState"): void {
  history[how](null, "", linkTo(to));
  route.set(read());
}

export function agentRoute({ workspaceId, terminalId }: { workspaceId: string; terminalId: string }): Route {
  return { view: "agent", workspace: workspaceId, terminal: terminalId };
}
