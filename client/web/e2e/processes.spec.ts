import { writeFileSync } from "node:fs";
import { join } from "node:path";

import { connect } from "@agenthost/client";

import { button, expect, test, workspaces } from "./support/fixtures.js";

/** A shell command that waits until the test makes `file`. */
const until = (file: string) => `until [ -e ${file} ]; do sleep 0.05; done`;

test("a workspace shows its background processes with their output, and no other's", async ({ page, host }) => {
  const shop = host.folder("shop");
  const start = (workspaceId: string, command: string) => host.client.processes.startProcess({ workspaceId, command });
  await page.goto(await host.link());
  const colourful = String.raw`printf '\033[31m<b>first</b>\033[0m\n1%%\r100%%\r\n\342\234'`;
  await start(shop, String.raw`${colourful}; ${until("go")}; printf '\223 second\n'; exec sleep 600`);
  await expect(workspaces(page)).toContainText("1 running");

  const list = page.getByRole("region", { name: "Background processes" });
  await expect(list.getByRole("log")).toHaveText("<b>first</b>\n100%");
  writeFileSync(join(shop, "go"), "");
  await expect(list.getByRole("log")).toHaveText("<b>first</b>\n100%\n✓ second");

  await start("elsewhere", "echo not here");
  await start(shop, "seq 300000; exit 3");
  await expect(list.getByRole("listitem")).toHaveText([/seq 300000.*Exited with code 3/, /Running for/]);
  await button(list, "seq 300000; exit 3").click();
  await expect(list.getByRole("log")).toContainText("299999\n300000");
  await expect(list).toContainText("Earlier output is left out.");

  await button(list, "Kill").click();
  await button(page.getByRole("dialog"), "Kill").click();
  await expect(list.getByRole("listitem").last()).toContainText("Killed");
  const { processes } = await host.client.processes.listProcesses({ workspaceId: shop });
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
