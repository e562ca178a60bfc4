import { stateLabel } from "@agenthost/client";
import type { Page } from "@playwright/test";

import { banner, button, expect, icon, screen, setHidden, test, workspaces } from "./support/fixtures.js";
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
      .evaluateAll((rows) => rows.map((row) => `${row.dataset.place} ${row.querySelector("svg")?.ariaLabel}`));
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
  await page.goto(await wire.carry(await host.link()));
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
  await expect(screen(page).getByText("echo replies")).toHaveCount(1);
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
    await page.goto(await host.link());
    await expect(screen(page)).toContainText("echo replies");

    const reopened = page.waitForResponse("**/StreamOutputs");
    if (how === "crash") {
      await host.stop("SIGKILL");
      await expect(banner(page)).toBeVisible();
      await host.start();
    } else {
      await host.client.admin.restart({});
    }
    await reopened;
    await expect(banner(page)).toBeHidden();
    await expect.poll(() => host.watchers().catch(() => 0)).toBe(1);
    await host.report("b", "after", "claude", "Start");
    await expectPageToEqualList(page, host);

    await expect(button(page, "Fit")).toBeEnabled();
    await page.locator(".xterm").click();
    await page.keyboard.type("still here\n");
    await expect(screen(page).getByText("still here")).toHaveCount(2);
    expect(await host.screen(binding)).toContain("> still here");
  });
}

test("eight tabs work within the browser's six connections", async ({ context, host }) => {
  const binding = await host.launch("a");
  for (let count = 0; count < 8; count++) {
    for (const other of context.pages()) await setHidden(other, true);
    const tab = await context.newPage();
    await tab.goto(await host.link());
    await expect(screen(tab)).toContainText("echo replies");
  }
  await expect.poll(() => host.watchers()).toBe(2);

  await host.prompt(binding, "echo:wait");
  const sleeper = context.pages()[3] as Page;
  await setHidden(sleeper, false);
  await expect(icon(sleeper, binding)).toHaveAccessibleName("echo, working");
  await expect(screen(sleeper)).toContainText("Working.");
});
