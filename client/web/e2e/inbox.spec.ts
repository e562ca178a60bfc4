import { Code } from "@agenthost/client";

import {
  button,
  expect,
  icon,
  news,
  recordNotifications,
  region,
  row,
  setHidden,
  test,
  workspaces,
} from "./support/fixtures.js";
import { leaveOutHost, refuse, showBindings } from "./support/gateway.js";

test("after time away the inbox says who finished, failed, was interrupted or died, until each is seen", async ({
  page,
  host,
}) => {
  const launch = (name: string) => host.launch(name);
  const [done, failed, stopped, unused] = await Promise.all([
    launch("done"),
    launch("failed"),
    launch("stopped"),
    launch("unused"),
  ]);
  const [dead, asking] = await Promise.all([launch("dead"), launch("asking")]);
  await host.prompt(stopped, "echo:wait");
  await host.turn(dead, "Index the orders");
  await page.goto(await host.link());
  await expect(icon(page, stopped)).toHaveAccessibleName("echo, working");
  await button(page, "Mark all as seen").click();
  await expect(page.getByText("Nothing needs you")).toBeVisible();
  const bookmark = page.url();
  await page.goto("about:blank");

  await host.turn(done, "All **12** tests pass");
  await host.turn(failed, "echo:fail Out of credit");
  await host.client.agents.interrupt({ terminalId: stopped.terminalId });
  await expect.poll(async () => (await host.bindings("stopped"))[0]?.turnsFinished).toBe(1);
  process.kill(dead.pid, "SIGKILL");
  await host.turn(asking, "echo:ask Deploy?");

  await page.goto(bookmark);
  await expect(news(page)).toHaveText([
    /echo in dead Died.*Index the orders.*Resume/,
    /echo in stopped Interrupted/,
    /echo in failed Failed.*Out of credit/,
    /echo in done Finished.*All 12 tests pass/,
  ]);
  await expect(region(page, "Needs you")).toContainText(/echo in asking.*Deploy\?/);
  await expect(page).toHaveTitle("(1 needs you, 4 new) agenthost");
  await expect(page.getByRole("banner")).toContainText("1 needs you4 new");
  for (const [binding, word] of [
    [done, "finished"],
    [failed, "failed"],
    [stopped, "interrupted"],
    [unused, "ready"],
  ] as const) {
    await expect(row(page, binding).locator(".state")).toHaveText(word);
  }

  await row(page, done).click();
  await expect(page).toHaveTitle("(1 needs you, 3 new) agenthost");
  await page.goBack();
  await button(news(page).last(), "Mark as seen").click();
  await page.reload();
  await expect(news(page)).toHaveText([/Died/, /Interrupted/]);
});

test("a failure stays in the inbox under a later reply, and a hidden tab marks nothing as seen", async ({
  page,
  host,
}) => {
  const binding = await host.launch("shop");
  await page.goto(await host.link(binding));
  await expect(icon(page, binding)).toBeVisible();
  await setHidden(page, true);
  await host.turn(binding, "echo:fail Out of credit");
  await host.turn(binding, "Fine now");
  await expect(page).toHaveTitle("(1 new) agenthost");
  await page.getByRole("link", { name: "Inbox" }).click();
  await expect(news(page)).toHaveText([/Finished.*Fine now.*Failed.*Out of credit/s]);
});

test("a long turn reaches the inbox when it ends after later ones were seen, on an open page and after a reload", async ({
  page,
  host,
}) => {
  const [first, second, quick] = [await host.launch("first"), await host.launch("second"), await host.launch("quick")];
  for (const slow of [first, second]) await host.prompt(slow, "echo:wait");
  await host.turn(quick, "echo:wait 2500ms");
  await page.goto(await host.link());
  await button(page, "Mark all as seen").click();
  await host.client.agents.interrupt({ terminalId: first.terminalId });
  await expect(news(page)).toHaveText([/echo in first Interrupted/]);
  await button(page, "Mark all as seen").click();
  await page.goto("about:blank");
  await host.client.agents.interrupt({ terminalId: second.terminalId });
  await page.goBack();
  await expect(news(page)).toHaveText([/echo in second Interrupted/]);
});

test("with the history off, a turn's end still reaches the inbox", async ({ page, host }) => {
  await host.startAgainWith("[history]\nenabled = false");
  const binding = await host.launch("shop");
  await page.goto(await host.link());
  await expect(page.getByText("Nothing needs you")).toBeVisible();
  await host.turn(binding, "echo:fail Out of credit");
  await expect(news(page)).toHaveText([/Failed.*Out of credit/]);
});

test("each event is one notification, with a hidden second tab and across a reload", async ({
  page,
  context,
  host,
}) => {
  const shown = await recordNotifications(context);
  const binding = await host.launch("shop");
  const hidden = await context.newPage();
  await page.goto(await host.link());
  await expect(page.getByText("Nothing needs you")).toBeVisible();
  await hidden.goto(page.url());
  await host.turn(binding, "before they were on");
  for (const tab of [page, hidden]) await expect(tab).toHaveTitle("(1 new) agenthost");
  await button(page, "Notifications off").click();
  await expect(button(hidden, "Notifications on")).toBeVisible();
  await setHidden(hidden, true);

  await host.turn(binding, "echo:ask Deploy?");
  await button(page, "Approve").click();
  const expected = ["Needs you: echo in shop: Deploy?", "Finished: echo in shop: echo:ask Deploy?"];
  await expect.poll(() => shown).toEqual(expected);
  await page.reload();
  await expect(news(page)).toHaveCount(1);

  process.kill(binding.pid, "SIGKILL");
  for (const tab of [page, hidden]) await expect(news(tab)).toContainText("Died");
  await expect.poll(() => shown).toEqual([...expected, expect.stringMatching(/^Died: echo in shop/)]);
});

test("workspaces and agents that look alike show what differs, in rows, cards and notifications", async ({
  page,
  context,
  host,
}) => {
  const shown = await recordNotifications(context);
  const [shop, blog] = [host.folder("shop/web"), host.folder("blog/web")];
  const agents = [
    await host.launch(blog),
    await host.launch(shop, { name: "reviewer" }),
    await host.launch(shop, { reuseKey: "tests" }),
    await host.launch(shop, { reuseKey: "docs" }),
  ];
  await page.goto(await host.link());
  await button(page, "Notifications off").click();
  await expect(button(page, "Notifications on")).toBeVisible();
  await expect(workspaces(page).locator(".clip")).toHaveText([
    "blog/web",
    "echo",
    "shop/web",
    "reviewer",
    "echo · tests",
    "echo · docs",
  ]);

  for (const binding of agents) await host.turn(binding, "echo:ask Deploy?");
  const names = ["echo in blog/web", "reviewer in shop/web", "echo · tests in shop/web", "echo · docs in shop/web"];
  await expect(region(page, "Questions").getByRole("link")).toHaveText(names);
  await expect.poll(() => shown).toEqual(names.map((name) => `Needs you: ${name}: Deploy?`));
  await button(page.locator(".ah-question", { hasText: "tests" }), "Approve").click();
  await expect(workspaces(page).locator(".state")).toHaveText(["waiting", "waiting", "finished", "waiting"]);
});

test("a gateway's hosts show, and an agent out of reach has no state and needs nobody", async ({ page, host }) => {
  const [near, far] = [await host.launch("shop", { name: "near" }), await host.launch("shop", { name: "far" })];
  await host.turn(far, "echo:ask");
  const bindings = await host.bindings("shop");
  await showBindings(
    page,
    bindings.map((it) => ({ ...it, host: "build-box", unreachable: it.name === "far" })),
  );
  await page.goto(await host.link());
  await expect(icon(page, far)).toHaveAccessibleName("echo, unreachable");
  await expect(icon(page, near)).toHaveAccessibleName("echo, idle");
  await expect(workspaces(page)).toContainText("shopbuild-box");
  await expect(page.getByRole("main")).toContainText("build-box is out of reach");
  await expect(button(page, "Approve")).toHaveCount(0);
  await expect(page).toHaveTitle("agenthost");
  await row(page, far).click();
  await expect(page.getByRole("heading", { name: "far in shop build-box" })).toBeVisible();
});

test("what a gateway left out is said to be missing, and comes when its host answers", async ({ page, host }) => {
  const [far, near] = [await host.launch("far"), await host.launch("near")];
  await host.turn(far, "echo:fail Out of credit");
  await leaveOutHost(page, "build-box");
  await page.goto(await host.link());
  await expect(page.getByRole("main")).toContainText("What happened on build-box is missing");
  await page.unrouteAll();
  await host.turn(near, "hello");
  await expect(news(page)).toHaveText([/hello/, /Out of credit/]);
  await expect(page.getByRole("main")).not.toContainText("is missing");
});

for (const [code, words] of [
  [Code.Unimplemented, "This host cannot do that."],
  [Code.PermissionDenied, "Your sign-in does not allow this."],
] as const) {
  test(`the page works on where calls are ${Code[code]}`, async ({ page, host }) => {
    const binding = await host.launch("shop");
    await host.turn(binding, "echo:ask Deploy?");
    const methods = ["ListTurns", "ListQuestions", "ListResumable", "ListProcesses", "ResolveFolder", "ResizeTerminal"];
    await refuse(page, code, ...methods);
    await page.goto(await host.link());
    await expect(region(page, "Needs you")).toContainText(`${words}`);
    await expect(region(page, "Needs you")).toContainText(/echo in shop.*Deploy\?/);
    await host.client.write(binding.terminalId, "y");
    await expect(news(page)).toHaveText([/echo in shop Finished/]);

    await button(page, "Launch").click();
    await page.getByLabel("Folder", { exact: true }).fill("~/app");
    await expect(page.getByRole("dialog")).toContainText("Give the whole path");
    await page.getByLabel("Folder", { exact: true }).fill(` ${host.folder("app")}/`);
    await page.keyboard.press("Enter");
    await expect(region(page, "Terminal")).toContainText("echo replies");
    expect(await host.bindings(host.folder("app"))).toHaveLength(1);
  });
}
