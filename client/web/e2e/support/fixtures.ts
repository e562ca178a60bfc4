import { AxeBuilder } from "@axe-core/playwright";
import { type BrowserContext, test as base, expect, type Locator, type Page } from "@playwright/test";

import { Host } from "./host.js";
import { Wire } from "./wire.js";

export { expect };

interface Fixtures {
  host: Host;
  wire: Wire;
  /** Uncaught errors and breaches of the content security policy. Any that is left fails the test. */
  faults: string[];
}

export const test = base.extend<Fixtures>({
  host: async ({}, provide, info) => {
    const host = new Host();
    try {
      await host.start();
      await provide(host);
    } finally {
      if (info.status !== info.expectedStatus) await info.attach("host log", { body: host.log });
      await host.remove();
    }
  },
  wire: async ({}, provide) => {
    const wire = new Wire();
    await provide(wire);
    wire.close();
  },
  faults: [
    async ({ context }, provide) => {
      const faults: string[] = [];
      context.on("weberror", (error) => faults.push(String(error.error())));
      context.on("console", (message) => {
        if (/Content Security Policy|Trusted/.test(message.text())) faults.push(message.text());
      });
      await provide(faults);
      expect(faults.slice(0, 5)).toEqual([]);
    },
    { auto: true },
  ],
});

export function workspaces(page: Page): Locator {
  return page.getByRole("region", { name: "Workspaces" });
}

export function row(page: Page, { terminalId }: { terminalId: string }): Locator {
  return workspaces(page).locator(`[data-terminal="${terminalId}"] a`);
}

export function icon(page: Page, terminal: { terminalId: string }): Locator {
  return row(page, terminal).locator("svg");
}

export function button(within: Page | Locator, name: string): Locator {
  return within.getByRole("button", { name, exact: true });
}

export function screen(page: Page): Locator {
  return page.locator(".xterm-rows");
}

export function region(page: Page, name: string): Locator {
  return page.getByRole("region", { name, exact: true });
}

export function promptBox(page: Page): Locator {
  return page.getByRole("textbox", { name: "Prompt" });
}

export function news(page: Page): Locator {
  return region(page, "Since you last looked").locator(".item");
}

/** Waits until the terminal takes keys. */
export async function terminalIsLive(page: Page): Promise<void> {
  await expect(region(page, "Terminal")).toHaveAttribute("aria-busy", "false");
}

export async function press(page: Page, ...keys: string[]): Promise<void> {
  for (const key of keys) await page.keyboard.press(key);
}

/** Allows notifications, and returns the list that each one joins, from whichever tab. */
export async function recordNotifications(context: BrowserContext): Promise<string[]> {
  const shown: string[] = [];
  await context.grantPermissions(["notifications"]);
  await context.exposeFunction("record", (text: string) => shown.push(text));
  await context.addInitScript(`window.Notification = new Proxy(Notification, {
    construct: (_, [title, { body }]) => (record(title + ": " + body), {}),
    get: (real, key) => (key === "requestPermission" ? () => real.requestPermission() : real[key]),
  })`);
  return shown;
}

export function banner(page: Page): Locator {
  return page.getByText("Disconnected from the host.");
}

/** Headless tabs are all visible, so a test says which ones are not. */
export async function setHidden(page: Page, hidden: boolean): Promise<void> {
  await page.evaluate((value) => {
    Object.defineProperty(document, "hidden", { value, configurable: true });
    document.dispatchEvent(new Event("visibilitychange", { bubbles: true }));
  }, hidden);
}

/** The accessibility rules that the page breaks, of `only` or else of all. */
export async function violations(page: Page, ...only: string[]): Promise<string[]> {
  // The legacy mode stays in this page. The checker's own requests are not the page's.
  const options = { preload: false, resultTypes: ["violations" as const], ...(only.length > 0 && { runOnly: only }) };
  const found = await new AxeBuilder({ page }).setLegacyMode().options(options).analyze();
  return found.violations.map(({ id, nodes }) => `${id}: ${nodes.map(({ html }) => html).join(" ")}`);
}
