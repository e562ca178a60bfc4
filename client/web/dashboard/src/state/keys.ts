// No plain letter is a shortcut, so words that are typed in the wrong place do nothing at all.

export const KEYS = [
  ["Ctrl+K", "Go to an agent or a workspace, or launch one. On a Mac also ⌘K."],
  ["F6", "Next part of the page: list, conversation, question, prompt, terminal. With Shift, the one before."],
  ["↑ ↓", "Move in the list. Enter opens."],
  ["Enter", "Send the prompt, or start typing in the terminal"],
  ["Shift+Enter", "New line in the prompt"],
  ["Ctrl+]", "Leave the terminal"],
  ["Ctrl+Shift+C", "Copy from the terminal: the selection, or everything. On a Mac also ⌘C."],
  ["Ctrl+Shift+V", "Paste into the terminal. On a Mac ⌘V."],
] as const;

const PARTS =
  '.sidebar a[tabindex="0"], .ah-transcript, .ah-queue, .ah-questions, .news, .ah-composer textarea, .ah-screen';

function focusNextPart(by: 1 | -1): void {
  const parts = [...document.querySelectorAll<HTMLElement>(`main, ${PARTS}`)].filter((part) => part.checkVisibility());
  const focused = document.activeElement;
  // The list's first link stands for all of it.
  const current = parts.findLastIndex((part) => (part.closest(".sidebar") ?? part).contains(focused));
  parts.at((Math.max(current, by < 0 ? 0 : -1) + by) % parts.length)?.focus();
}

/** Returns the undo. */
export function listenForKeys(openPalette: () => void): () => void {
  const handle = (event: KeyboardEvent) => {
    const { target, key, ctrlKey, metaKey, altKey, shiftKey } = event;
    if (altKey || document.querySelector("dialog[open]")) return;
    // In the terminal, every key but Ctrl+] and the Mac's own belongs to the program.
    if (!metaKey && target instanceof Element && target.closest(".xterm")) return;
    if (key === "F6") focusNextPart(shiftKey ? -1 : 1);
    else if (key === "k" && (ctrlKey || metaKey)) openPalette();
    else return;
    event.preventDefault();
  };
  addEventListener("keydown", handle);
  return () => removeEventListener("keydown", handle);
}

/**
 * When the focused element goes, as an answered question does, the focus passes to the nearest part of the page
 * around it. That is never a button or a field, so no key does anything there. Returns the undo.
 */
export function keepFocus(): () => void {
  let path: HTMLElement[] = [];
  const remember = (event: FocusEvent) => (path = event.composedPath().filter((it) => it instanceof HTMLElement));
  const observer = new MutationObserver(() => {
    if (!path[0] || path[0].isConnected || document.activeElement !== document.body) return;
    const around = path.find((element) => element.isConnected && element.matches("section[tabindex], main"));
    (around ?? document.querySelector("main"))?.focus({ preventScroll: true });
  });
  addEventListener("focusin", remember);
  observer.observe(document.body, { childList: true, subtree: true });
  return () => {
    removeEventListener("focusin", remember);
    observer.disconnect();
  };
}
