import { type KeyboardEvent, useRef, useState, useSyncExternalStore } from "react";

import { useStatus } from "../react/hooks.js";
import { describeError } from "./words.js";

/** A click or a key this soon after a change was aimed at what was there before. */
export const SETTLE_MS = 800;

export function useLive(): boolean {
  return useStatus(({ phase }) => phase === "live");
}

export function useHidden(): boolean {
  return useSyncExternalStore(onVisibilityChange, () => document.hidden);
}

function onVisibilityChange(listener: () => void): () => void {
  document.addEventListener("visibilitychange", listener);
  return () => document.removeEventListener("visibilitychange", listener);
}

export interface Action {
  busy: boolean;
  error?: string;
  /** Does nothing while an earlier run is under way. */
  run: (work: () => Promise<unknown>) => void;
}

/** Something that a button asks of the host. */
export function useAction(): Action {
  const [state, setState] = useState<Omit<Action, "run">>({ busy: false });
  const run = (work: () => Promise<unknown>) => {
    if (state.busy) return;
    setState({ busy: true });
    work().then(
      () => setState({ busy: false }),
      (error: unknown) => setState({ busy: false, error: describeError(error) }),
    );
  };
  return { ...state, run };
}

/**
 * Somebody who types a sentence at a button believes that they are in a field, and its first space would press the
 * button. So after a letter, Space and Enter do nothing there until the focus moves. Spread the result on an element.
 */
export function useTypingGuard(): { onKeyDownCapture: (event: KeyboardEvent) => void; onFocusCapture: () => void } {
  const typing = useRef(false);
  return {
    onKeyDownCapture: (event) => {
      const { key, target, repeat, ctrlKey, metaKey } = event;
      if ((target as Element).matches("textarea, input[type=text]")) return;
      if (key !== " " && key !== "Enter") typing.current ||= key.length === 1 && !ctrlKey && !metaKey;
      else if (typing.current || repeat) event.preventDefault();
    },
    onFocusCapture: () => (typing.current = false),
  };
}
