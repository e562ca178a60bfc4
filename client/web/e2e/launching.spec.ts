import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";

import type { Page } from "@playwright/test";

import { addGatedAgent, makeRepository } from "./support/agents.js";
import { button, expect, icon, news, promptBox, region, row, test, workspaces } from "./support/fixtures.js";

const folder = (page: Page) => page.getByLabel("Folder", { exact: true });

async function launch(page: Page, typed: string, choice = "echo"): Promise<void> {
  await button(page, "Launch").click();
  await folder(page).fill(typed);
  await page.getByRole("combobox", { name: "Agent" }).selectOption(choice);
  await button(page.getByRole("dialog"), "Launch").click();
}

test("every spelling of a folder starts the agent there, in one workspace", async ({ page, host }) => {
  const app = host.folder("code/app");
  await page.goto(await host.link());
  for (const [count, typed] of ["~/code/app", "code/app", ` ${app}`, `${app}/`].entries()) {
    await launch(page, typed);
    await expect(workspaces(page).getByRole("listitem")).toHaveCount(count + 1);
    await expect(promptBox(page)).toBeVisible();
  }
  expect((await host.bindings(app)).map(({ cwd }) => cwd)).toEqual([app, app, app, app]);
  await expect(workspaces(page).getByRole("group")).toHaveCount(1);

  await launch(page, "~/code/ap");
  await expect(page.getByRole("alert")).toContainText(`"${host.home}/code/ap" does not exist on the host.`);
  await expect(page.locator('datalist option[value="~/code/app"]')).toHaveCount(1);
});

test("a form that is filled in before the list of agents comes launches, and a held Enter does not", async ({
  page,
  host,
}) => {
  const entered = Promise.withResolvers<void>();
  await page.route("**/ListAgents", (route) => entered.promise.then(() => route.continue()));
  await page.goto(await host.link());
  await expect(button(page, "Launch")).toBeEnabled();
  await button(page, "Launch").focus();
  await page.keyboard.down("Enter");
  await folder(page).fill(host.folder("shop"));
  await page.keyboard.down("Enter");
  await page.keyboard.up("Enter");
  await page.getByLabel("Name").fill("quick");
  await page.keyboard.press("Enter");
  entered.resolve();
  await expect(page.getByRole("heading", { name: "quick in shop" })).toBeVisible();
});

test("a launch takes a name, a worktree and a policy, and a resume keeps the first two", async ({ page, host }) => {
  const shop = makeRepository(host, "shop");
  await page.goto(await host.link());
  await button(page, "Launch").click();
  const dialog = page.getByRole("dialog");
  await folder(page).fill("shop");
  await expect(dialog).toContainText(`✓ ${shop}`);
  await dialog.getByLabel("Name").fill("fixer");
  await dialog.getByLabel("Branch").fill("fix-tests");
  await dialog.getByText("Policy").click();
  await dialog.getByLabel("Allow", { exact: true }).fill("git *");
  await dialog.getByLabel("Deny what no rule allows").check();
  await button(dialog, "Launch").click();
  await expect(dialog.getByRole("alert")).toContainText("git *");
  await dialog.getByRole("textbox", { name: "Allow" }).fill("\nshell(git *)\n\n");
  await button(dialog, "Launch").click();

  await expect(page.getByRole("heading", { name: "fixer in shop" })).toBeVisible();
  await promptBox(page).fill("echo:ask Delete it?");
  await page.keyboard.press("Enter");
  await expect(region(page, "Conversation")).toContainText("Policy, denied");
  await expect(page.locator(".ah-outcome")).not.toContainText(/Working|Waiting/);
  await button(page, "Close").click();
  await button(dialog, "Close").click();
  await expect(dialog).toHaveCount(0);
  await button(page, "Resume").click();
  await expect.poll(() => host.bindings(shop)).toMatchObject([{ name: "fixer", branch: "fix-tests" }]);
});

test("a slow launch or resume shows its progress, moves nobody, and its failure stays", async ({ page, host }) => {
  await addGatedAgent(host);
  const [other, slow] = [await host.launch("other"), host.folder("slow")];
  const starting = page.getByRole("navigation").getByRole("link", { name: "echo in slow starting" });
  const typeElsewhereWhile = async (file: string, over: () => Promise<void>) => {
    await row(page, other).click();
    await promptBox(page).fill("half a ");
    writeFileSync(join(slow, file), "");
    await over();
    await expect(starting).toHaveCount(0);
    await page.keyboard.type("sentence");
    await expect(promptBox(page)).toHaveValue("half a sentence");
    await expect(page.getByRole("heading", { name: "echo in other" })).toBeVisible();
    rmSync(join(slow, file));
  };

  await page.goto(await host.link());
  await launch(page, "slow", "custom:gated");
  await expect(page.getByRole("status")).toContainText("Starting echo");
  await page.reload();
  await expect(starting).toBeVisible();
  await typeElsewhereWhile("go", () =>
    expect(workspaces(page).getByRole("img", { name: "echo, idle" })).toHaveCount(2),
  );
  expect((await host.client.terminals.listTerminals({ workspaceId: slow })).terminals).toHaveLength(1);

  await host.client.agents.closeWorkspace({ workspaceId: slow });
  await page.getByRole("link", { name: "Ended conversations" }).click();
  await button(page, "Resume").click();
  await expect(page.getByRole("status")).toContainText("Resuming echo");
  await typeElsewhereWhile("fail", () => expect(page).toHaveTitle("(1 new) agenthost"));
  await page.reload();
  await page.getByRole("link", { name: "Inbox" }).click();
  await expect(news(page)).toHaveText([/echo in slowDid not start.*exit code 3/]);
  await button(page, "Dismiss").click();
  await expect(page).toHaveTitle("agenthost");
});

for (const how of ["its workspace's only agent was closed", "a reboot"]) {
  test(`a conversation is read and resumed by its title after ${how}`, async ({ page, host }) => {
    const binding = await host.launch(host.folder("shop"));
    await host.turn(binding, "Why does the checkout test fail?");
    if (how === "a reboot") await host.loseEverything([binding.pid]);
    else await host.client.terminals.disposeTerminal({ terminalId: binding.terminalId });

    await page.goto(await host.link());
    await page.getByRole("link", { name: "Ended conversations" }).click();
    await page.getByRole("link", { name: /Why does the checkout test fail\? echo in shop/ }).click();
    await expect(page.locator(".ah-markdown")).toHaveText("Why does the checkout test fail?");
    await button(page, "Resume").click();
    await promptBox(page).fill("And now?");
    await page.keyboard.press("Enter");
    await expect(page.locator(".ah-markdown")).toHaveText(["Why does the checkout test fail?", "And now?"]);
    expect(await host.bindings(binding.workspaceId)).toMatchObject([{ agentSessionId: binding.agentSessionId }]);
  });
}

test("closing a workspace names what ends, and leaves an external agent listed and not resumable", async ({
  page,
  host,
}) => {
  await host.launch("shop", { name: "ours" });
  await host.client.processes.startProcess({ workspaceId: "shop", command: "exec sleep 600" });
  const outsider = { workspaceId: "shop", terminalId: "pane", agentId: "codex", agentSessionId: "theirs" };
  await host.client.agents.reportEvent({ ...outsider, event: "Start" });
  await page.goto(await host.link({ workspaceId: "shop" }));
  await button(page, "Close workspace").click();
  const dialog = page.getByRole("dialog", { name: "Close shop?" });
  await expect(dialog.getByRole("list", { name: "will end" }).getByRole("listitem")).toHaveText([
    "ours",
    "exec sleep 600",
  ]);
  await expect(dialog.getByRole("list", { name: "go on" }).getByRole("listitem")).toHaveText(["codex"]);
  await button(dialog, "Close workspace").click();

  await expect(region(page, "Background processes")).toContainText("Killed");
  await expect(region(page, "Ended").getByRole("listitem")).toHaveText([/echo in shop/]);
  await expect(icon(page, outsider)).toHaveAccessibleName("codex, working");
});

test("errors use the page's words, Close names its agent, and the latest outcome comes last", async ({
  page,
  host,
}) => {
  const binding = await host.launch(host.folder("shop"), { name: "fixer" });
  await host.turn(binding, "fine");
  await page.goto(await host.link(binding));
  await host.turn(binding, "echo:fail Out of credit");
  await expect(page.locator(".ah-outcome b")).toHaveText(["Finished", "Failed"]);
  await expect(page.locator(".ah-turn").last()).toContainText("Out of credit");

  await button(page, "Close").click();
  const dialog = page.getByRole("dialog", { name: "Close fixer in shop?" });
  await button(dialog, "Close").click();
  await expect(dialog).toHaveCount(0);
  rmSync(binding.cwd, { recursive: true });
  await button(page, "Resume").click();
  await expect(page.getByRole("alert")).toHaveText(
    `The folder "${binding.cwd}" does not exist on the host. Create it, or choose another folder.`,
  );
});
