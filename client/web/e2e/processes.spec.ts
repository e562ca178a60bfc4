import { writeFileSync } from "node:fs";
import { join } from "node:path";

import { connect } from "@agenthost/client";

import { button, expect, region, screen, test, workspaces } from "./support/fixtures.js";

/** A shell command that waits until the test makes `file`. */
const until = (file: string) => `until [ -e ${file} ]; do sleep 0.05; done`;

test("a process's output is drawn as a terminal's is, and holds still while it is read and copied", async ({ page, context, host }) => {
  await context.grantPermissions(["clipboard-read"]);
  const shop = host.folder("shop");
  const drawn = String.raw`printf '\033[38;2;1;200;3m<b>green</b>\033(B\033[m\n\0337  1%%\0338100%%\n\342\234'`;
  const command = String.raw`${drawn}; ${until("go")}; printf '\223 second\n'; seq 100; ${until("more")}; seq 101 200; exec sleep 600`;
  await host.client.processes.startProcess({ workspaceId: shop, command });
  await page.goto(await host.link({ workspaceId: shop }));
  const lines = screen(page).locator("> div");
  await expect(screen(page).getByText("<b>green</b>")).toHaveCSS("color", "rgb(1, 200, 3)");
  await expect(screen(page)).toHaveText("<b>green</b>100%");

  writeFileSync(join(shop, "go"), "");
  await expect(screen(page)).toContainText("99100");
  await page.getByRole("group", { name: "Its lines" }).press("Home");
  await expect(lines.nth(2)).toHaveText("✓ second");
  await lines.nth(2).dblclick({ position: { x: 35, y: 6 }, force: true });

  const copied = async () => {
    await button(region(page, "Output"), "Copy").click();
    return page.evaluate(() => navigator.clipboard.readText());
  };
  const read = page.waitForResponse(async (response) => (await response.text().catch(() => "")).includes("199\n200\n"));
  writeFileSync(join(shop, "more"), "");
  await read;
  // The next reading begins once those lines are drawn.
  await page.waitForRequest("**/ReadProcessOutput");
  await expect(lines.nth(2)).toHaveText("✓ second");
  expect(await copied()).toBe("second");
  await lines.nth(5).click({ force: true });
  expect(await copied()).toMatch(/^<b>green<\/b>\n100%\n✓ second\n1\n[\d\n]*\n200\s*$/);
});

test("a workspace lists its own processes, and Kill names the one that it ends", async ({ page, host }) => {
  const start = (workspaceId: string, command: string) => host.client.processes.startProcess({ workspaceId, command });
  await start("shop", "exec sleep 600");
  await start("elsewhere", "echo not here");
  await start("shop", "seq 30000; exit 3");
  await page.goto(await host.link({ workspaceId: "shop" }));
  await expect(workspaces(page)).toContainText("1 running");
  const list = region(page, "Background processes");
  await expect(list.getByRole("listitem")).toHaveText([/Running for/, /seq 30000.*Exited with code 3/]);
  await expect(screen(page)).toContainText("2999930000");
  await expect(list).toContainText("Earlier output is left out.");

  await button(list, "Kill").click();
  await expect(page.getByRole("dialog")).toContainText("exec sleep 600");
  await button(page.getByRole("dialog"), "Kill").click();
  await expect(list.getByRole("listitem").first()).toContainText("Killed");
  const { processes } = await host.client.processes.listProcesses({ workspaceId: "shop" });
  expect(processes.map(({ running }) => running)).toEqual([false, false]);
});

test("a UI session's watch misses nothing across a cut, and tells when the session closes", async ({ host, wire }) => {
  const client = connect({ url: await wire.carry(await host.listen()), token: host.token });
  const { uiSessionId } = await client.uiSessions.openUiSession({});
  let seen = "";
  const stop = client.watchUiSession(uiSessionId, {
    onEvent: (event) => {
      if (event.case === "output") seen += new TextDecoder().decode(event.value.data);
      else seen += event.case === "completed" ? `[exit ${event.value.exitCode}]` : `[${event.case}]`;
    },
    onClosed: () => (seen += "[closed]"),
  });
  try {
    const { process } = await client.processes.startProcess({
      command: `echo one; ${until("go")}; echo two; exit 4`,
      originUiSessionId: uiSessionId,
      notifyOnComplete: true,
    });
    await expect.poll(() => seen).toBe("one\n");

    // The host sends these into a connection that carries nothing, so only the cursor can bring them back.
    wire.silence();
    writeFileSync(join(host.home, "go"), "");
    const read = () => host.client.processes.readProcessOutput({ processId: process?.processId });
    await expect.poll(async () => (await read()).process?.running).toBe(false);
    wire.cut();
    wire.mend();
    await expect.poll(() => seen).toBe("one\ntwo\n[exit 4]");

    await host.client.uiSessions.closeUiSession({ uiSessionId });
    await expect.poll(() => seen).toBe("one\ntwo\n[exit 4][closed]");
  } finally {
    stop();
  }
});
