import { expect, press, screen, terminalIsLive, test } from "./support/fixtures.js";

test("typing reaches the agent in order, even when the first keys are slow", async ({ page, host }) => {
  const binding = await host.launch("demo");
  await page.goto(await host.link(binding));
  await terminalIsLive(page);

  const typed = Promise.withResolvers<void>();
  await page.route("**/WriteTerminal", (route) => typed.promise.then(() => route.continue()), { times: 1 });
  await page.locator(".xterm").click();
  const sentence = "the quick brown fox jumps over the lazy dog";
  await page.keyboard.type(`${sentence}\n`);
  typed.resolve();

  await expect.poll(() => host.screen(binding)).toContain(`> ${sentence}\n${sentence}`);
  await expect(page.locator(".ah-markdown")).toHaveText(sentence);
});

/** Draws as an editor does: on the other screen, from its first row to its last, and again after each resize. */
const FULL_SCREEN = String.raw`draw() { printf '\033[2J\033[Htop\033[999;1Hbottom %s' "$(stty size)"; }
  printf '\033[?1049h'; trap draw WINCH; draw; while :; do sleep 0.05; done`;

test("a full-screen program is whole at 1366×650, and a second window does not fight over its size", async ({ page, context, host }) => {
  const shell = await host.shell("demo", FULL_SCREEN, { rows: 50 });
  const size = async () => (await host.client.terminals.listTerminals({ workspaceId: "demo" })).terminals[0] ?? { rows: 0, cols: 0 };
  const isWhole = async (tab: typeof page) => {
    const { rows, cols } = await size();
    for (const text of ["top", `bottom ${rows} ${cols}`]) await expect(screen(tab).getByText(text)).toBeInViewport({ ratio: 1 });
  };
  await page.setViewportSize({ width: 1366, height: 650 });
  await page.goto(await host.link(shell));
  await expect.poll(async () => (await size()).rows).toBeLessThan(36);
  await isWhole(page);
  await expect(screen(page)).toHaveCSS("font-size", "13px");

  const large = await context.newPage();
  await large.setViewportSize({ width: 1920, height: 1080 });
  await large.goto(page.url());
  await terminalIsLive(large);
  await isWhole(large);
  await large.locator(".xterm").click();
  await expect.poll(async () => (await size()).rows).toBeGreaterThan(50);
  for (const tab of [page, large]) await isWhole(tab);
  expect((await size()).rows).toBeGreaterThan(50);
});

test("a shell is shown in colour, with emoji two columns wide, and copies and pastes by its listed keys", async ({ page, context, host }) => {
  await context.grantPermissions(["clipboard-read"]);
  const shell = await host.shell("demo", String.raw`printf '\033[38;2;1;200;3mgreen\033[0m\n🚀ab\033[3G!\n'; exec cat`);
  await page.goto(await host.link(shell));
  await expect(screen(page).getByText("green")).toHaveCSS("color", "rgb(1, 200, 3)");
  await expect(screen(page).locator("> div").nth(1)).toHaveText("🚀!b");

  await terminalIsLive(page);
  await screen(page).getByText("green").dblclick({ force: true });
  await press(page, "Control+Shift+C");
  expect(await page.evaluate(() => navigator.clipboard.readText())).toBe("green");
  await press(page, "Control+Shift+V");
  await expect.poll(() => host.screen(shell)).toMatch(/\ngreen$/);
});
