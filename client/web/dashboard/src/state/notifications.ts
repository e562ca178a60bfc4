import { AgentState, type BindingChange, type Mirror, TurnStatus } from "@agenthost/client";

import { workspaceName } from "../format.js";
import { samePlace, select, selection } from "./selection.js";
import { Store } from "./store.js";
import { leading } from "./tabs.js";

export type Setting = "on" | "off" | "blocked";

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

/** What a person would want to hear of. An agent that first appears is no news, or each reload would ring. */
function news({ before, after }: BindingChange): string | undefined {
  if (!before || !after) return undefined;
  const asks = after.state === AgentState.WAITING;
  if (asks && (before.state !== AgentState.WAITING || before.questionId !== after.questionId)) return "needs you";
  if (after.turnsFinished <= before.turnsFinished) return undefined;
  if (after.lastTurnStatus === TurnStatus.FAILED) return "failed";
  return after.lastTurnStatus === TurnStatus.INTERRUPTED ? "was interrupted" : "finished its turn";
}

export function notifyOfNews(mirror: Mirror): () => void {
  return mirror.onChange((change) => {
    const { after } = change;
    const what = leading.value && notificationSetting.value === "on" && news(change);
    if (!after || !what || (document.hasFocus() && samePlace(selection.value, after))) return;
    const title = `${after.agentId} in ${workspaceName(after.workspaceId)} ${what}`;
    const notification = new Notification(title, { body: after.detail.slice(0, 300), icon: "/icon.svg" });
    notification.onclick = () => {
      select(after);
      window.focus();
      notification.close();
    };
  });
}
