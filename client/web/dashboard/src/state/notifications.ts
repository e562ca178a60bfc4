import { AgentState, TurnStatus } from "@agenthost/client";

import { inDatabase } from "./database.js";
import { threadKey } from "./inbox.js";
import { launchName } from "./launches.js";
import type { Model } from "./model.js";
import { agentRoute, go, type Route, route } from "./route.js";
import { Saved } from "./saved.js";
import { Store } from "./store.js";

export type Setting = "on" | "off" | "blocked";

const KEEP_MS = 7 * 24 * 3_600_000;

function readSetting(): Setting {
  if (!("Notification" in window) || Notification.permission === "denied") return "blocked";
  return Notification.permission === "granted" && localStorage.getItem("notify") === "on" ? "on" : "off";
}

export const notificationSetting = new Store(readSetting());
addEventListener("storage", () => notificationSetting.set(readSetting()));

export async function toggleNotifications(): Promise<void> {
  const wanted = notificationSetting.value !== "on";
  if (wanted && "Notification" in window) await Notification.requestPermission();
  localStorage.setItem("notify", wanted ? "on" : "off");
  notificationSetting.set(readSetting());
}

/** The conversation that is open in the tab which has the focus. Its news needs no notification from any tab. */
export const inSight = new Saved("in-sight-1", "");

interface Notice {
  /** The same in every tab. */
  id: string;
  /** When it happened, in the host's time. */
  at: number;
  thread?: string;
  title: string;
  body: string;
  route: Route;
}

/** Every tab hears of an event. The one that first adds it to the database tells the person. */
async function announce({ id, at, thread, title, body, route }: Notice): Promise<void> {
  if (notificationSetting.value !== "on" || at < Date.now() - KEEP_MS) return;
  const isInSight = thread === inSight.value;
  const isFirst = await inDatabase("notified", (notified) => notified.add(true, [at, id])).then(
    () => true,
    // Without a database, the tag still makes one of them.
    (error: unknown) => (error as Error).name !== "ConstraintError",
  );
  if (!isFirst || isInSight) return;
  const notification = new Notification(title, { body: body.slice(0, 300), icon: "/icon.svg", tag: id });
  notification.onclick = () => {
    go(route);
    window.focus();
    notification.close();
  };
}

/** What was there when the page opened is no news, or each reload would ring. Returns the undo. */
export function notifyOfNews(model: Model): () => void {
  const { host, inbox, launches } = model;
  // A phone's browser may have the class and refuse to make one.
  const tell = (notice: Notice) => void announce(notice).catch(() => notificationSetting.set("blocked"));
  const old = IDBKeyRange.upperBound([Date.now() - KEEP_MS]);
  inDatabase("notified", (notified) => notified.delete(old)).catch(() => undefined);

  inbox.onNews = (news) => {
    const { id, at, status, word, text, agentSessionId } = news;
    // The agent's death is told by itself, and a prompt that is withdrawn is no news to who did it.
    if (status === TurnStatus.NOT_DELIVERED || (status === TurnStatus.AGENT_EXITED && agentSessionId)) return;
    const title = `${word}: ${model.fullName(news)}`;
    tell({ id, at, thread: threadKey(news), title, body: text, route: model.routeTo(news) });
  };
  launches.onFailure = ({ id, startedAt, request, failure }) => {
    if (route.value.launch === id && document.hasFocus()) return;
    const title = `Could not start ${launchName(request)} in ${model.workspaceName(request.workspaceId)}`;
    tell({ id, at: startedAt, title, body: failure?.message ?? "", route: { view: "launch", launch: id } });
  };
  const stop = host.mirror.onChange(({ before, after }) => {
    if (after?.state !== AgentState.WAITING || before?.questionId === after.questionId) return;
    if (!before && host.mirror.status.phase !== "live") return;
    const id = `${after.terminalId} ${after.questionId}`;
    const at = Number(after.stateSince?.seconds ?? 0n) * 1000;
    const title = `Needs you: ${model.fullName(after)}`;
    tell({ id, at, thread: threadKey(after), title, body: after.detail, route: agentRoute(after) });
  });
  return () => {
    inbox.onNews = launches.onFailure = undefined;
    stop();
  };
}
