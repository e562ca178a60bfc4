// With the real Claude Code, a scratch home, a dummy key and the mock model on loopback.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";

import { makeRepository } from "./support/agents.js";
import { button, expect, news, promptBox, region, screen, test } from "./support/fixtures.js";
import { type Host, PACKAGE_DIR } from "./support/host.js";

const TOOLS = process.env.AGENTHOST_TEST_TOOLS ?? join(homedir(), ".cache/agenthost-tools");
const PROGRAMS = join(TOOLS, "agents/node_modules/.bin");
const MOCK_MODEL = join(PACKAGE_DIR, "../../tests/interop/support/mock_model.py");

/** As tests/interop/support/agents.py does, but for the folder's trust, which the page gives. */
async function setUpClaude(host: Host, url: string): Promise<void> {
  expect(existsSync(join(PROGRAMS, "claude")), "Run `.ci/tools agents`.").toBe(true);
  writeFileSync(
    join(host.home, ".claude.json"),
    JSON.stringify({ hasCompletedOnboarding: true, hasSeenAutoDefaultNudge: true }),
  );
  writeFileSync(
    join(host.folder(".claude"), "settings.json"),
    JSON.stringify({ permissions: { defaultMode: "default" } }),
  );
  writeFileSync(join(host.home, ".config/agenthost/config.toml"), "");
  Object.assign(host.env, {
    PATH: `${host.env.PATH}:${PROGRAMS}:${join(TOOLS, "conda/bin")}`,
    TMPDIR: host.folder("tmp"),
    ANTHROPIC_BASE_URL: url,
    ANTHROPIC_AUTH_TOKEN: "dummy",
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
    CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL: "1",
  });
  await host.startAgainWith("");
}

test("Claude Code is launched, asked, answered, read and found in the inbox", async ({ page, host }) => {
  const model = spawn("python3", [MOCK_MODEL, "--port", "0"], { stdio: ["ignore", "pipe", "inherit"] });
  try {
    await setUpClaude(host, String(await once(model.stdout, "data")).trim());
    // Claude asks about the nearest repository, which must not be one that happens to lie above the scratch home.
    const shop = makeRepository(host, "shop");
    const send = async (text: string) => {
      await promptBox(page).fill(text);
      await page.keyboard.press("Enter");
    };
    const [turn, questions] = [page.locator(".ah-turn").last(), region(page, "Questions")];

    await page.goto(await host.link());
    await button(page, "Launch").click();
    await page.getByLabel("Folder", { exact: true }).fill("~/shop");
    await page.getByRole("combobox", { name: "Agent" }).selectOption("claude");
    await page.getByLabel("Model").fill("haiku");
    await page.keyboard.press("Enter");
    await expect(page.getByRole("alert")).toContainText("claude asks whether to trust the folder.");
    await expect(page.getByRole("alert")).not.toContainText("trust_workspace");
    await button(page, "Trust the folder and try again").click();
    await expect(screen(page)).toContainText("Claude Code");

    await send("MOCK_MULTI");
    await expect(turn.locator(".ah-heading")).toHaveText("Title");
    await expect(turn.locator("pre")).toHaveText("echo  hi");
    await expect(turn).toContainText(/Finished.*haiku.*tokens in/);

    await send(`MOCK_WRITE(${shop}/notes.txt,hello)`);
    await expect(questions.locator("ins")).toHaveText("+hello");
    await button(questions, "Approve").click();
    await expect(turn).toContainText(/Write.*MOCK-AFTER-TOOL.*Changed 1 file.*Finished/s);
    expect(readFileSync(join(shop, "notes.txt"), "utf8").trim()).toBe("hello");

    await send("MOCK_FORM");
    await questions.getByRole("radio").last().check();
    await questions.getByRole("checkbox").first().check();
    await button(questions, "Send answers").click();
    await expect(turn).toContainText(/MOCK_FORM.*MOCK-AFTER-TOOL.*Finished/s);

    await send("MOCK_TOUCH(precious)");
    await page.getByRole("link", { name: "Inbox" }).click();
    await expect(questions).toContainText(/claude in shop.*Bash: touch precious/);
    await questions.getByLabel("Tell the agent why not").fill("Leave it");
    await button(questions, "Deny with reason").click();
    await expect(news(page)).toHaveText([/claude in shop Finished.*MOCK-AFTER-TOOL/s]);
    expect(existsSync(join(shop, "precious"))).toBe(false);

    for (const { pid } of await host.bindings(shop)) process.kill(pid, "SIGKILL");
    await expect(news(page)).toContainText("Died");
    await button(news(page), "Resume").click();
    await expect(promptBox(page)).toBeVisible();
    await expect(page.locator(".ah-prompt")).toHaveText([/MULTI/, /WRITE/, /FORM/, /TOUCH/]);
  } finally {
    model.kill();
  }
});
