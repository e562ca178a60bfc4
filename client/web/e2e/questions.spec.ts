import type { Locator, Page } from "@playwright/test";

import { button, expect, press, promptBox, screen, terminalIsLive, test, violations } from "./support/fixtures.js";
import { ASKER } from "./support/host.js";

const ALLOWED = { behavior: "allow" };
const FORM = {
  questions: [
    { question: "Which store?", options: [{ label: "Postgres", description: "Needs a server" }, { label: "SQLite" }] },
    { question: "Which checks?", multiSelect: true, options: [{ label: "Lint" }, { label: "Types" }] },
  ],
};
const SUGGESTIONS = { permission_suggestions: [{ type: "setMode", mode: "acceptEdits", destination: "session" }] };

const region = (page: Page): Locator => page.getByRole("region", { name: "Questions" });
const card = (page: Page, hasText: string): Locator => region(page).locator(".ah-question", { hasText });

test("each open question is shown with its folder and input, and gets its own answer", async ({ page, host }) => {
  const first = await host.ask("Bash", { command: "rm scratch.txt", description: "Tidy\u202e up" });
  await page.goto(await host.link());
  await expect(card(page, "rm scratch.txt").getByRole("definition")).toHaveText(["/srv/shop", "Tidy\\u{202e} up"]);
  await expect(page.getByLabel("Answer in words")).toHaveCount(0);

  const second = await host.ask("Write", { file_path: "/srv/shop/a.txt", content: "one\ntwo" }, SUGGESTIONS);
  await expect(card(page, "a.txt")).toContainText("+one +two");
  await button(card(page, "a.txt"), "Approve").click();
  expect(await second.decision).toEqual(ALLOWED);
  await expect(card(page, "a.txt")).toHaveCount(0);

  await page.getByLabel("Tell the agent why not").fill("Keep it");
  await button(page, "Deny with reason").click();
  expect(await first.decision).toEqual({ behavior: "deny", message: expect.stringContaining("Keep it") as unknown });
});

test("the answers follow a change of options", async ({ page, host }) => {
  const asked = await host.ask("Bash", { command: "make" }, SUGGESTIONS);
  await page.goto(await host.link());
  await expect(region(page).getByRole("button", { name: /acceptEdits/ })).toBeVisible();
  asked.giveUp();
  await expect(region(page)).toContainText("Only a person in its terminal can answer it.");
  await expect(region(page).getByRole("button")).toHaveCount(0);
});

test("a long command says how long it is, and its answers come after its last line", async ({ page, host }) => {
  await host.ask("Bash", { command: `${"echo a harmless line\n".repeat(300)}rm -r last-line` });
  await page.goto(await host.link());
  await expect(page.getByText("301 lines. The answers are below the last line.")).toBeInViewport();
  await expect(region(page)).toContainText("rm -r last-line");
  await expect(button(page, "Approve")).not.toBeInViewport();
  const hidesContent = (all: Element[]) =>
    all.some((it) => it.scrollHeight > it.clientHeight + 1 && it.clientHeight > 0);
  expect(await page.locator(".ah-questions *").evaluateAll(hidesContent)).toBe(false);

  await region(page).focus();
  await press(page, "Tab", "Tab");
  await expect(button(page, "Approve")).toBeInViewport();
  await expect(page.getByText("End of 301 lines.")).toBeInViewport();
});

test("a question that did not fit the list is fetched by its id, and cannot be approved before", async ({
  page,
  host,
}) => {
  for (const name of ["a", "b", "c"])
    await host.ask("Bash", { command: `${`${name.repeat(99)}\n`.repeat(7000)}end-of-${name}` });
  const { questions } = await host.client.agents.listQuestions({});
  expect(questions.map(({ truncated }) => truncated)).toEqual([false, false, true]);

  await page.route("**/ListQuestions", (route) =>
    route
      .request()
      .postDataBuffer()
      ?.includes(questions[2]?.questionId ?? "")
      ? route.abort()
      : route.continue(),
  );
  await page.goto(await host.link());
  const last = region(page).locator(".ah-question").nth(2);
  await expect(last.locator(".ah-problem")).toContainText("only a part");
  await expect(last.locator("button")).toHaveText(["Deny", "Deny with reason"]);
  await page.unrouteAll({ behavior: "ignoreErrors" });
  await expect(last.locator("button").first()).toHaveText("Approve");
  expect(await last.locator(".ah-boxed").textContent()).toMatch(/end-of-c$/);
});

test("a question over the limit says that it is cut, and can only be denied", async ({ page, host }) => {
  await host.ask("Write", { file_path: "/srv/shop/big", content: "some words ".repeat(100_000) }, SUGGESTIONS);
  await page.goto(await host.link());
  await expect(region(page).locator(".ah-problem")).toContainText("This is only a part of the question.");
  await expect(region(page).locator("button")).toHaveText(["Deny", "Deny with reason"]);
});

test("a form is filled in by keyboard, with options and words", async ({ page, host }) => {
  const asked = await host.ask("AskUserQuestion", FORM);
  await page.goto(await host.link());
  await expect(button(page, "Deny")).toBeEnabled();
  await expect(button(page, "Approve")).toHaveCount(0);
  await region(page).focus();
  await press(page, "Tab", "Tab", "Tab", "ArrowDown");
  await expect(page.getByRole("radio", { name: "SQLite" })).toBeChecked();
  await expect(button(page, "Send answers")).toBeDisabled();
  await page.keyboard.press("Tab");
  await page.keyboard.type("Redis");
  for (const key of ["Tab", "Space", "Tab", "Tab"]) await page.keyboard.press(key);
  await page.keyboard.type("Fuzz\n");
  const answers = { "Which store?": "Redis", "Which checks?": "Lint, Fuzz" };
  expect(await asked.decision).toMatchObject({ updatedInput: { answers } });
});

test("a plan is shown whole, and takes feedback or one of its options", async ({ page, host }) => {
  const first = await host.ask("ExitPlanMode", { plan: "# Plan\n1. Drop the table" });
  await page.goto(await host.link());
  await expect(region(page).getByRole("listitem").getByText("Drop the table")).toHaveCount(1);
  await page.getByLabel("Say what to change").fill("Back it up first");
  await button(page, "Send feedback").click();
  expect(JSON.stringify(await first.decision)).toMatch(/"deny".*Back it up first/);

  const second = await host.ask("ExitPlanMode", { plan: "# Plan\n1. Back up" });
  await button(card(page, "PlanBack up"), "Approve, and accept its edits without asking").click();
  expect(await second.decision).toMatchObject({ updatedPermissions: [{ mode: "acceptEdits" }] });
});

test("a click or a key that was meant for one question does not answer the next", async ({ page, host }) => {
  await page.clock.install();
  const old = await host.ask("Bash", { command: "touch safe" });
  await page.goto(await host.link());
  await expect(button(page, "Approve")).toBeEnabled();
  await button(page, "Approve").hover();
  await button(page, "Approve").focus();

  await page.clock.pauseAt(Date.now() + 3_600_000);
  await old.deny();
  const next = await host.ask("Bash", { command: "rm precious" });
  const isReplaced = async () => {
    await page.clock.runFor(100);
    return (await region(page).locator(".ah-boxed").allTextContents()).join() === "Bash: rm precious";
  };
  await expect.poll(isReplaced, { intervals: [50] }).toBe(true);
  await page.keyboard.press("Enter");
  await button(page, "Approve").click({ force: true });
  await button(page, "Approve").press("Enter");

  await page.clock.resume();
  await page.getByLabel("Tell the agent why not").fill("No");
  await button(page, "Deny with reason").click();
  expect(await next.decision).toMatchObject({ behavior: "deny" });
});

test("words for a question that closes stay in its field, and answer no other", async ({ page, host }) => {
  const old = await host.ask("Bash", { command: "touch safe" });
  await page.goto(await host.link());
  await page.getByLabel("Tell the agent why not").fill("no, ");
  await old.deny();
  await host.ask("Bash", { command: "rm precious" });
  await expect(button(card(page, "rm precious"), "Approve")).toBeEnabled();
  await expect(card(page, "touch safe")).toContainText("no longer open");
  await page.keyboard.type("stop\n");
  await expect(card(page, "touch safe").getByRole("textbox")).toHaveValue("no, stop");
  await page.getByRole("heading", { name: "Inbox" }).click();
  await expect(card(page, "touch safe")).toHaveCount(0);
  expect((await host.client.agents.listQuestions({})).questions).toHaveLength(1);
});

test("typing at a question approves nothing and moves nothing, wherever the focus is", async ({ page, host }) => {
  const [asker, other] = [await host.launch("a"), await host.launch("b")];
  await host.turn(asker, "echo:ask Drop table users?");
  await host.turn(other, "echo:ask Push to main?");
  await page.goto(await host.link(asker));
  await terminalIsLive(page);
  await expect(button(page, "Approve")).toBeEnabled();
  const [url, writes] = [page.url(), [] as string[]];
  page.on("request", (request) => writes.push(...(/Respond|WriteTerminal|Prompt/.exec(request.url()) ?? [])));

  const frame = page.getByRole("group", { name: "Screen" });
  for (const target of [page.getByRole("main"), region(page), button(page, "Approve"), frame]) {
    await target.focus();
    await page.keyboard.type("pn, not yet: jkl/? y\n");
    await expect(target).toBeFocused();
  }
  expect([page.url(), writes]).toEqual([url, []]);

  // The keyboard still gets there on purpose.
  await button(page, "Approve").press("Space");
  await expect(region(page)).toHaveCount(0);
  const { questions } = await host.client.agents.listQuestions({});
  expect(questions.map(({ text }) => text)).toEqual(["Push to main?"]);
});

test("a question that comes as a person types takes neither the focus nor the next keys", async ({ page, host }) => {
  const binding = await host.launch("demo");
  await page.goto(await host.link(binding));
  await promptBox(page).fill("and then ");
  await host.turn(binding, "echo:ask First?");
  await expect(button(page, "Approve")).toBeEnabled();
  await page.keyboard.type("yes");
  await expect(promptBox(page)).toHaveValue("and then yes");
  await button(page, "Deny").click();
  await expect(region(page)).toHaveCount(0);

  await terminalIsLive(page);
  await page.locator(".xterm").click();
  await page.evaluate(() => {
    const now = performance.now();
    performance.now = () => now;
  });
  await host.turn(binding, "echo:ask Drop table users?");
  await expect(screen(page)).toContainText("Drop table users?");
  await expect(region(page)).toContainText("Drop table users?");
  await page.keyboard.type("y");
  await expect(page.getByText("your keys were not sent")).toBeVisible();
  await page.evaluate(() => Reflect.deleteProperty(performance, "now"));
  await expect(button(page, "Approve")).toBeEnabled();
  await expect(async () => {
    await page.keyboard.type("y");
    await expect(region(page)).toHaveCount(0, { timeout: 2000 });
  }).toPass();
});

test("an edit is shown as a diff, in the agent's own pane too", async ({ page, host }) => {
  const change = { old_string: "let a = 1;\nlet b = 2;", new_string: "let a = 1;\nlet b = 3;\u202e" };
  const asked = await host.ask("Edit", { file_path: "/srv/shop/a.js", ...change, replace_all: true });
  await page.goto(await host.link(ASKER));
  await expect(region(page).locator(".ah-diff > *")).toHaveText([" let a = 1;", "-let b = 2;", "+let b = 3;\\u{202e}"]);
  await expect(region(page).getByRole("term")).toHaveText(["In the folder", "replace_all"]);
  await button(page, "Approve").click();
  expect(await asked.decision).toEqual(ALLOWED);
});

test("a command is laid out in the order in which it runs, with what could hide spelled out", async ({
  page,
  host,
}) => {
  await host.ask("Bash", { command: "cat \u05d0 > \u05d1 #\r\u001b[2K\u202e<b>" });
  await page.goto(await host.link());
  const command = region(page).locator(".ah-command");
  await expect(command).toHaveText("Bash: cat \u05d0 > \u05d1 #\\r\\u{1b}[2K\\u{202e}<b>");
  const lefts = await command.evaluate(({ firstChild, textContent }) =>
    Array.from({ length: textContent.length }, (_, at) => {
      const range = new Range();
      range.setStart(firstChild as Node, at);
      range.setEnd(firstChild as Node, at + 1);
      return range.getBoundingClientRect().left;
    }),
  );
  expect(lefts).toEqual([...lefts].sort((a, b) => a - b));
});

test("an answer that comes too late is refused beside the question that it was for", async ({ page, host }) => {
  const old = await host.ask("Bash", { command: "touch safe" });
  await page.goto(await host.link());
  await page.route("**/Respond", async (route) => {
    await old.deny();
    await host.ask("Bash", { command: "rm precious" });
    await route.continue();
  });
  await button(page, "Approve").click();
  await expect(card(page, "touch safe").getByRole("alert")).toBeVisible();
  await expect(button(card(page, "rm precious"), "Approve")).toBeEnabled();
  await button(page, "Dismiss").click();
  await expect(region(page).locator(".ah-boxed")).toHaveText(["Bash: rm precious"]);
});

test("an answer that fails leaves the question and the words, and can be sent again", async ({ page, host }) => {
  const asked = await host.ask("Bash", { command: "make" });
  await page.goto(await host.link());
  await page.route("**/Respond", (route) => route.abort(), { times: 1 });
  await page.getByLabel("Tell the agent why not").fill("Not now");
  await button(page, "Deny with reason").click();
  await expect(card(page, "make").getByRole("alert")).toBeVisible();
  await button(page, "Deny with reason").click();
  expect(JSON.stringify(await asked.decision)).toContain("Not now");
});

test("every kind of question passes the accessibility rules", async ({ page, host }) => {
  await host.ask("Bash", { command: "cargo build\ncargo test", description: "Run the tests" }, SUGGESTIONS);
  await host.ask("AskUserQuestion", FORM);
  await host.ask("ExitPlanMode", { plan: `# Plan${"\n- A step".repeat(10)}` });
  await page.setViewportSize({ width: 1280, height: 1500 });
  await page.goto(await host.link());
  await expect(button(page, "Approve")).toBeEnabled();
  for (const colorScheme of ["light", "dark"] as const) {
    await page.emulateMedia({ colorScheme });
    expect(await violations(page)).toEqual([]);
  }
});
