import { useEffect, useSyncExternalStore } from "react";

import { useModel } from "./model.js";
import { inSight } from "./notifications.js";
import { useSelected } from "./store.js";

function onAttentionChange(listener: () => void): () => void {
  const stopped = new AbortController();
  for (const name of ["focus", "blur", "visibilitychange"]) addEventListener(name, listener, { signal: stopped.signal, capture: true });
  return () => stopped.abort();
}

/** Marks a conversation's news as seen while it is open in the tab that has the focus. */
export function useMarkSeen(key: string): void {
  const { inbox } = useModel();
  const isLooking = useSyncExternalStore(onAttentionChange, () => !document.hidden && document.hasFocus());
  const thread = useSelected(inbox.threads, (threads) => threads?.get(key));
  useEffect(() => {
    if (isLooking && thread) inbox.markSeen([thread]);
  }, [inbox, isLooking, thread]);
  useEffect(() => {
    if (!isLooking) return;
    inSight.update(() => key);
    const leave = () => inSight.update((current) => (current === key ? "" : current));
    addEventListener("pagehide", leave);
    return () => {
      removeEventListener("pagehide", leave);
      leave();
    };
  }, [isLooking, key]);
}
