import type { Locator, Page } from "@playwright/test";

import {
  button,
  expect,
  icon,
  news,
  press,
  promptBox,
  region,
  row,
  screen,
  terminalIsLive,
  test,
} from "./support/fixtures.js";

/** Presses `key` until `target` has the focus. It fails if the key cannot get there. */
async function reach(page: Page, target: Locator, key = "Tab"): Promise<void> {
  await expect(target).toBeVisible();
  for (let count = 0; count < 30; count++) {
    if (await target.evaluate((element) => element === document.activeElement)) return;
    await page.keyboard.press(key);
  }
  await expect(target).toBeFocused({ timeout: 1 });
}

test("the keyboard alone launches, prompts, answers, types, closes and resumes, and never loses the focus", async ({
  page,
  host,
}) => {
  host.folder("shop");
  await page.goto(await host.link());
  await expect(page.getByText("No agents are running")).toBeVisible();
  const goTo = async (words: string) => {
    await press(page, "Control+k");
    await page.keyboard.type(`${words}\n`);
  };
  const dialog = page.getByRole("dialog");

  await goTo("launch");
  await expect(page.getByLabel("Folder", { exact: true })).toBeFocused();
  await page.keyboard.type("shop\n");
  await reach(page, promptBox(page), "F6");
  await page.keyboard.type("echo:ask\n");
  await expect(button(page, "Approve")).toBeEnabled();
  await press(page, "Shift+F6", "Tab");
  await expect(button(page, "Approve")).toBeFocused();
  await press(page, "Enter");
  await expect(region(page, "Questions")).toHaveCount(0);
  await expect(page.getByRole("main")).toBeFocused();

  const frame = page.getByRole("group", { name: "Screen" });
  await terminalIsLive(page);
  await reach(page, frame);
  await press(page, "Tab");
  await expect(button(page, "Copy")).toBeFocused();
  await press(page, "Shift+Tab", "Enter", "l", "k", "Enter", "Control+]");
  await expect(screen(page)).toContainText("> lk");
  await expect(frame).toBeFocused();

  await goTo("keys");
  await expect(dialog).toContainText(/Ctrl\+Shift\+CCopy.*Ctrl\+Shift\+VPaste/);
  await press(page, "Escape");
  await reach(page, button(page, "Close"), "Shift+Tab");
  await press(page, "Enter", "Tab", "Enter");
  await expect(dialog).toHaveCount(0);
  await expect(page.getByRole("main")).toBeFocused();

  await reach(page, page.getByRole("link", { name: "Inbox" }), "F6");
  await press(page, "ArrowDown", "Enter");
  await reach(page, button(page.getByRole("list", { name: "Ended conversations" }), "Resume"));
  await press(page, "Enter");
  await expect(page.getByRole("heading", { name: "echo in shop" })).toBeVisible();
  await expect(page.getByRole("main")).toBeFocused();
});

test("F6 goes round every part of the page, from anywhere in the list", async ({ page, host }) => {
  await page.goto(await host.link(await host.launch("shop")));
  await terminalIsLive(page);
  const list = page.getByRole("link", { name: "Inbox" });
  const parts = [page.getByRole("main"), region(page, "Conversation"), promptBox(page)];
  await region(page, "Workspaces").focus();
  for (const part of [...parts, page.getByRole("group", { name: "Screen" }), list, ...parts]) {
    await press(page, "F6");
    await expect(part).toBeFocused();
  }
});

test.describe("on a phone", () => {
  test.use({ viewport: { width: 390, height: 664 }, hasTouch: true, isMobile: true });

  test("the answers are in sight and wide, and every pane fits", async ({ page, host }) => {
    const binding = await host.launch("shop");
    await host.turn(binding, "echo:ask Apply the migration 0042_add_orders_index to the staging database?");
    const fits = async () => {
      const overflow = await page.getByRole("main").evaluate((main) => main.scrollWidth - innerWidth);
      expect(overflow).toBeLessThanOrEqual(0);
    };
    const canBeAnswered = async () => {
      for (const answer of [button(page, "Approve"), page.getByLabel("Answer in words")]) {
        await expect(answer).toBeInViewport({ ratio: 0.98 });
      }
      expect((await page.getByLabel("Answer in words").boundingBox())?.width).toBeGreaterThan(220);
      await fits();
    };
    await page.goto(await host.link());
    await canBeAnswered();
    await button(page, "Agents").tap();
    await row(page, binding).tap();
    await canBeAnswered();
    await button(page, "Approve").tap();

    await promptBox(page).fill("echo:wait");
    await button(page, "Send").tap();
    await button(page, "Terminal").tap();
    await expect(screen(page).getByText("Working.")).toBeInViewport({ ratio: 0.98 });
    await button(page, "Esc").tap();
    await expect(screen(page)).toContainText("Interrupted.");
    await fits();

    await host.turn(await host.launch("blog"), "done");
    await page.getByRole("link", { name: "1 new" }).tap();
    await expect(news(page)).toHaveText([/echo in blog Finished/]);
    await button(page, "Agents").tap();
    await expect(icon(page, binding)).toBeInViewport();
  });
});
