import { stateLabel } from "@agenthost/client";
import type { Page } from "@playwright/test";

import {
  banner,
  button,
  expect,
  icon,
  promptBox,
  region,
  screen,
  terminalIsLive,
  test,
  workspaces,
} from "./support/fixtures.js";
import type { Host } from "./support/host.js";

async function expectPageToEqualList(page: Page, host: Host): Promise<void> {
  const listed = async () => {
    const { workspaces } = await host.client.agents.listWorkspaces({});
    const lists = await Promise.all(
      workspaces.map(({ workspaceId }) => host.client.agents.listByWorkspace({ workspaceId })),
    );
    return lists.flatMap(({ bindings }) => bindings.map((b) => `${b.terminalId} ${b.agentId}, ${stateLabel(b.state)}`));
  };
  const shown = () =>
    workspaces(page)
      .locator(".row")
      .evaluateAll((rows) =>
        rows.map((row) => `${row.parentElement?.dataset.terminal} ${row.querySelector("svg")?.ariaLabel}`),
      );
  await expect.poll(async () => (await shown()).sort()).toEqual((await listed()).sort());
}

test("after a cut connection the page equals the list, and the terminal misses nothing", async ({
  page,
  host,
  wire,
}) => {
  const binding = await host.launch("a");
  await host.report("b", "goes", "codex", "Start");
  await host.report("b", "changes", "claude", "Start");
  await page.goto(await wire.carry(await host.link(binding)));
  await expect(screen(page)).toContainText("echo replies");

  wire.cut();
  await expect(banner(page)).toBeVisible();
  await expect(icon(page, binding)).toHaveAccessibleName("echo, idle, last known");
  await expect(button(page, "Close")).toBeDisabled();
  await expect.poll(() => host.watchers()).toBe(0);

  await host.report("b", "goes", "codex", "Detached");
  await host.report("b", "changes", "claude", "PermissionRequest", "Go on?");
  await host.report("c", "comes", "gemini", "Attached");
  await host.client.agents.prompt({ terminalId: binding.terminalId, text: "while away", wait: true });
  wire.mend();

  await expect(banner(page)).toBeHidden();
  await expectPageToEqualList(page, host);
  await expect(screen(page).getByText("while away")).toHaveCount(2);
  // The banner changes the terminal's size, so which lines have scrolled away is the host's to say.
  const words = (text: string) => text.replace(/\s/g, "");
  await expect(async () =>
    expect(words(await screen(page).innerText())).toBe(words(await host.screen(binding))),
  ).toPass();
});

test("a connection that dies without a word is noticed", async ({ page, host, wire }) => {
  await host.report("a", "t", "codex", "Start");
  await page.clock.install();
  await page.goto(await wire.carry(await host.link()));
  await expect(icon(page, { terminalId: "t" })).toHaveAccessibleName("codex, working");

  wire.silence();
  await host.report("a", "t", "codex", "Stop");
  await page.clock.fastForward(36_000);
  await expect(banner(page)).toBeVisible();
  wire.cut();
  wire.mend();
  await expectPageToEqualList(page, host);
});

for (const how of ["crash", "restart"]) {
  test(`the page rides through a ${how} of the host, signed in and able to type`, async ({ page, host }) => {
    const binding = await host.launch("a");
    await page.goto(await host.link(binding));
    await expect(screen(page)).toContainText("echo replies");

    const token = () => page.evaluate(() => localStorage.getItem("token"));
    const first = await token();
    if (how === "crash") {
      await host.stop("SIGKILL");
      await expect(banner(page)).toBeVisible();
      await host.start();
    } else {
      await host.client.admin.restart({});
    }
    await expect.poll(token).not.toBe(first);
    await expect(banner(page)).toBeHidden();
    await expect.poll(() => host.watchers().catch(() => 0)).toBe(1);
    await host.report("b", "after", "claude", "Start");
    await expectPageToEqualList(page, host);

    await terminalIsLive(page);
    await page.locator(".xterm").click();
    await page.keyboard.type("still here\n");
    await expect(screen(page).getByText("still here")).toHaveCount(2);
    expect(await host.screen(binding)).toContain("> still here");
  });
}

test("seven visible windows, each with its own terminal and running turn, all work", async ({ context, host }) => {
  const windows = [];
  for (let count = 0; count < 7; count++) {
    const binding = await host.launch(`w${count}`);
    await host.prompt(binding, "echo:wait");
    const page = await context.newPage();
    await page.goto(await host.link(binding));
    await expect(screen(page)).toContainText("Working.");
    windows.push({ page, binding });
  }
  for (const { page, binding } of windows.filter((_, at) => at % 3 === 0)) {
    await host.note(binding, [{ type: "text", text: `news of ${binding.workspaceId}` }]);
    await expect(region(page, "Conversation")).toContainText(`news of ${binding.workspaceId}`);
    await promptBox(page).fill("afterwards");
    await page.keyboard.press("Enter");
    await button(page, "Interrupt").dispatchEvent("click");
    await expect(screen(page)).toContainText("> afterwards");
  }
  for (const { page } of windows) await page.close();
  await expect.poll(() => host.watchers()).toBe(0);
});

test("a browser with no shared worker streams by itself", async ({ page, host }) => {
  await page.addInitScript("delete window.SharedWorker");
  const binding = await host.launch("a");
  const streamed = page.waitForRequest("**/StreamOutputs");
  await page.goto(await host.link(binding));
  await streamed;
  await host.prompt(binding, "echo:wait");
  await expect(icon(page, binding)).toHaveAccessibleName("echo, working");
});
