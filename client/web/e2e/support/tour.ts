import { writeFileSync } from "node:fs";
import { join } from "node:path";

import type { Page } from "@playwright/test";

import { addGatedAgent } from "./agents.js";
import { banner, button, expect, news, region, row, screen } from "./fixtures.js";
import type { Host } from "./host.js";
import type { Wire } from "./wire.js";

const tool = (id: string, name: string, input: object, failed = false) => [
  { type: "tool_started", id, tool: name, input },
  { type: "tool_finished", id, failed },
];

const EDIT = {
  file_path: "/srv/shop/src/cart.ts",
  old_string: "function total(items: Item[]) {\n  return sum(items.map(price));\n}",
  new_string: "function total(items: Item[]) {\n  return roundToCents(sum(items.map(price)));\n}",
};

/** Leads the page through each of its states, with staged agents, and calls `look` at each. */
export async function tour(page: Page, host: Host, wire: Wire, look: (state: string) => Promise<void>): Promise<void> {
  const show = (route: Record<string, string>) => page.evaluate((hash) => (location.hash = hash), `${new URLSearchParams(route)}`);
  const turn = async (workspaceId: string, agentId: string, prompt: string, event?: string, reply = "") => {
    const who = { workspaceId, agentId, terminalId: `${workspaceId} ${agentId}` };
    await host.client.agents.reportEvent({ ...who, event: "UserPromptSubmit", prompt });
    if (event) await host.client.agents.reportEvent({ ...who, event, reply });
  };
  await addGatedAgent(host);
  const link = await wire.carry(await host.link());
  await page.goto(link.replace(/#.*/, ""));
  await page.getByText("I have a token").click();
  await look("sign-in");
  await page.goto(link);
  await expect(page.getByText("No agents are running")).toBeVisible();
  await look("empty");

  const storefront = host.folder("code/storefront");
  const binding = await host.launch(storefront, { name: "checkout" });
  const dying = await host.launch(host.folder("code/docs-site"));
  await host.turn(dying, "Check every link in the guide");
  await button(page, "Mark all as seen").click();
  process.kill(dying.pid, "SIGKILL");
  await expect(news(page)).toContainText("Died");
  await turn("/srv/blog/web", "gemini", "Upgrade the theme", "Failed", "The usage limit was reached. It resets at 14:00.");
  await turn("/srv/shop/web", "copilot", "Translate the cart page");
  const reply = "The retries were **not idempotent**: `charge()` made a new key on each attempt. It now reuses the order's key, and all 214 tests pass.";
  await turn("/srv/billing-api", "codex", "Why were some customers charged twice?", "Stop", reply);
  const claude = { workspaceId: "/srv/shop", terminalId: "pane 1", agentId: "claude", agentSessionId: "s1" };
  const edit = await host.ask("Edit", EDIT, {}, claude);
  await expect(news(page)).toHaveCount(3);
  await expect(button(page, "Approve")).toBeEnabled();
  await look("inbox");
  await edit.deny();

  const stores = [{ label: "Postgres", description: "Needs a server" }, { label: "SQLite" }];
  const fields = [
    { question: "Which store should the orders use?", options: stores },
    { question: "Which checks should run?", multiSelect: true, options: [{ label: "Lint" }, { label: "Types" }] },
  ];
  await show({ view: "agent", workspace: claude.workspaceId, terminal: claude.terminalId });
  for (const [name, call, input] of [
    ["form", "AskUserQuestion", { questions: fields }],
    ["plan", "ExitPlanMode", { plan: "# Index the orders\n\n1. Back up the table\n2. Add `orders_by_day`\n3. Time it" }],
  ] as const) {
    await expect(button(page, "Deny")).toHaveCount(0);
    const asked = await host.ask(call, input, {}, claude);
    await expect(button(page, "Deny")).toBeEnabled();
    await look(name);
    await asked.deny();
  }

  await show({ view: "agent", workspace: storefront, terminal: binding.terminalId });
  await host.turn(binding, "echo:ask Why does the checkout test fail?");
  await host.note(binding, [
    ...tool("1", "Bash", { command: "npm test -- checkout" }, true),
    ...tool("2", "Read", { file_path: "src/cart.ts" }),
    { type: "text", text: "The total is off by a cent, because `price` returns **fractions of a cent**:\n\n```\nexpected 19.99, received 19.989999\n```" },
    ...tool("3", "Edit", EDIT),
    { type: "usage", input: 18_400, output: 912, cost: 0.071 },
  ]);
  await host.client.write(binding.terminalId, "It is rounded now, and the test passes.\r");
  await host.turn(binding, "echo:ask Apply the migration 0042_add_orders_index to the staging database?");
  for (const text of ["Then run the whole suite", "Write the changelog entry"]) await host.prompt(binding, text);
  await expect(region(page, "Queue").getByRole("listitem")).toHaveCount(2);
  await expect(button(page, "Approve")).toBeEnabled();
  await look("agent");
  await button(page, "Terminal").click();
  await expect(screen(page)).toContainText("Press y");
  await look("terminal");
  await button(page, "Close").click();
  await look("close");
  await page.keyboard.press("Escape");
  await button(page, "Explain").click();
  await expect(page.locator(".timeline li")).not.toHaveCount(0);
  await look("explain");
  await page.keyboard.press("Escape");
  await button(page, "Go to").click();
  await look("go-to");
  await page.keyboard.type("keys\n");
  await expect(page.getByRole("dialog", { name: "Keys" })).toBeVisible();
  await look("keys");
  await page.keyboard.press("Escape");

  const server = String.raw`printf '\033[32mready\033[m on port 3000\nGET /cart \033[33m304\033[m\n'; exec sleep 600`;
  for (const command of ["ls /no/such/folder", server]) await host.client.processes.startProcess({ workspaceId: storefront, command });
  await expect(page.locator(".tag", { hasText: "1 running" })).toBeAttached();
  await show({ view: "workspace", workspace: storefront });
  await expect(screen(page)).toContainText("GET");
  await look("workspace");

  await button(page, "Launch here").click();
  await page.getByRole("combobox", { name: "Agent" }).selectOption("custom:gated");
  await page.getByText("Policy").click();
  await expect(page.getByRole("dialog")).toContainText("✓");
  await look("launch");
  await button(page.getByRole("dialog"), "Launch").click();
  await expect(page.getByText("Starting echo")).toBeVisible();
  await look("starting");
  writeFileSync(join(storefront, "fail"), "");
  await expect(button(page, "Try again")).toBeVisible();
  await look("launch-failed");

  await show({ view: "ended" });
  await expect(button(page, "Resume")).toBeVisible();
  await look("ended");
  await page.getByRole("link", { name: "Check every link" }).click();
  await expect(page.locator(".ah-markdown")).toBeVisible();
  await look("ended-conversation");

  if (await button(page, "Agents").isVisible()) await button(page, "Agents").click();
  await expect(row(page, binding)).toBeVisible();
  wire.cut();
  await expect(banner(page)).toBeVisible();
  await look("disconnected");
}
