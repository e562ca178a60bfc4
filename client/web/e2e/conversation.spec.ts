import type { Route } from "@playwright/test";

import { button, expect, icon, promptBox, region, row, screen, test } from "./support/fixtures.js";

test("each of three queued prompts shows its text and can be withdrawn, after a look elsewhere and from a second tab", async ({ page, context, host }) => {
  const [binding, other] = [await host.launch("a"), await host.launch("b")];
  await host.prompt(binding, "echo:wait");
  await page.goto(await host.link(binding));
  await promptBox(page).focus();
  await page.keyboard.type("one\ntwo\nthree\n");
  const queued = (tab = page) => region(tab, "Queue").getByRole("listitem");
  await expect(queued()).toHaveText(["oneWithdraw", "twoWithdraw", "threeWithdraw"]);

  await row(page, other).click();
  await row(page, binding).click();
  await button(queued().first(), "Withdraw").click();
  const second = await context.newPage();
  await second.goto(page.url());
  await expect(queued(second)).toHaveText([/two/, /three/]);
  await button(queued(second).last(), "Withdraw").click();
  await expect(queued()).toHaveText([/two/]);

  await button(page, "Interrupt").click();
  await expect(page.locator(".ah-markdown")).toHaveText(["two"]);
  expect(await host.screen(binding)).not.toMatch(/> (one|three)/);
});

test("what is typed right after Enter starts a new prompt, and a lost answer sends nothing twice", async ({ page, host }) => {
  const binding = await host.launch("a");
  await page.goto(await host.link(binding));
  const typed = Promise.withResolvers<void>();
  const loseAnswer = async (route: Route) => {
    await typed.promise;
    await route.fetch();
    await route.abort();
  };
  await page.route("**/Prompt", loseAnswer, { times: 1 });
  await promptBox(page).focus();
  await page.keyboard.type("first\nsecond\nthi");
  await expect(promptBox(page)).toHaveValue("thi");
  typed.resolve();

  await expect(region(page, "Not sent")).toContainText(/first.*second/);
  await button(page, "Send again").click();
  await expect(page.locator(".ah-markdown")).toHaveText(["first", "second"]);
  await expect(promptBox(page)).toHaveValue("thi");
});

test("a turn shows its Markdown, tool calls, tokens and cost as they come, and fetches nothing", async ({ page, host }) => {
  const binding = await host.launch("a");
  await page.goto(await host.link(binding));
  await host.prompt(binding, "echo:wait");
  await expect(icon(page, binding)).toHaveAccessibleName("echo, working");
  const text = "It is **fixed**: [docs](https://example.com/a), [trap](javascript:alert(1)), ![logo](/logo.png)";
  await host.note(binding, [
    { type: "tool_started", id: "1", tool: "Edit", input: { file_path: "a.js", old_string: "old", new_string: "new" } },
    { type: "tool_finished", id: "1", failed: true },
    { type: "text", text },
    { type: "usage", input: 1200, output: 34, cost: 0.25 },
  ]);
  const turn = page.locator(".ah-turn");
  await expect(turn.locator("strong")).toHaveText("fixed");
  await expect(turn.locator("a, img")).toHaveText(["docs"]);
  await turn.getByRole("img", { name: "failed" }).click();
  await expect(turn.locator(".ah-diff > *")).toHaveText(["-old", "+new"]);
  await button(page, "Interrupt").click();
  await expect(turn).toContainText(/Interrupted.*1\.2K tokens in, 34 out · \$0\.25/);
});

test("a long turn follows its end unless the reader has scrolled up, and has its earlier steps on request", async ({ page, host }) => {
  const binding = await host.launch("a");
  await page.goto(await host.link(binding));
  await host.prompt(binding, "echo:wait");
  await expect(icon(page, binding)).toHaveAccessibleName("echo, working");
  const step = (n: number) => ({ type: "tool_started", id: `${n}`, tool: "Bash", input: { command: `step ${n}.` } });
  await host.note(binding, Array.from({ length: 100 }, (_, n) => step(n)));
  await expect(page.getByText("step 99.")).toBeInViewport();
  await expect(page.getByText("step 0.")).toHaveCount(0);

  await button(page, "Show earlier steps (60)").click();
  await page.getByText("step 0.").scrollIntoViewIfNeeded();
  await host.note(binding, [step(100)]);
  await expect(page.getByText("step 100.")).toHaveCount(1);
  await expect(page.getByText("step 0.")).toBeInViewport();
});

test("a hibernated agent shows as such, is read without waking, and wakes for a prompt", async ({ page, host }) => {
  const binding = await host.launch("a", { hibernateAfter: { seconds: 1n } });
  await host.turn(binding, "before");
  await expect.poll(() => host.bindings("a")).toMatchObject([{ hibernated: true }]);
  await page.goto(await host.link(binding));
  await expect(page.locator(".ah-markdown")).toHaveText(["before"]);
  await expect(row(page, binding)).toContainText("hibernated");
  await expect(button(page, "Wake it")).toBeVisible();
  await promptBox(page).fill("after");
  await page.keyboard.press("Enter");
  await expect(page.locator(".ah-markdown")).toHaveText(["before", "after"]);
  await expect(screen(page)).toContainText("> after");
});
