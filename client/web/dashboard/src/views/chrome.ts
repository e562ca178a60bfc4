// What lies over the main pane.

import type { Launch } from "../state/launches.js";
import { route } from "../state/route.js";
import { Store } from "../state/store.js";

type OpenDialog = { name: "palette" } | { name: "keys" } | { name: "launch"; retry?: Launch };

export const dialog = new Store<OpenDialog | undefined>(undefined);

export const openLaunchDialog = (): void => dialog.set({ name: "launch" });

/** On a narrow screen, the list takes the main pane's place. */
export const listIsOpen = new Store(false);
route.subscribe(() => listIsOpen.set(false));
