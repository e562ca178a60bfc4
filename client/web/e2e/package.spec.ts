import { once } from "node:events";
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";

import type { Page } from "@playwright/test";
import { build, preview, type PreviewServer } from "vite";

import { button, expect, screen, test } from "./support/fixtures.js";
import { PACKAGE_DIR, run } from "./support/host.js";

// An app's own project, which has the packed package and nothing else of this checkout.
let project: string;
let server: PreviewServer;
let origin: string;

const read = (path: string) => readFileSync(join(PACKAGE_DIR, path), "utf8");

const APP = `
import { connect } from "@agenthost/client";
import { showAgent } from "./components.js";
import { showConversation } from "./conversation.js";
import { showAgents } from "./react.js";
Object.assign(window, { connect, showAgent, showAgents, showConversation });
`;

test.beforeAll(async () => {
  test.setTimeout(600_000);
  project = mkdtempSync(join(tmpdir(), "agenthost-app-"));
  const write = (name: string, text: string) => writeFileSync(join(project, name), text);
  await run("npm", ["pack", "--pack-destination", project], { cwd: PACKAGE_DIR });

  const { version, devDependencies } = JSON.parse(read("package.json")) as {
    version: string;
    devDependencies: Record<string, string>;
  };
  const own = ["react", "react-dom", "@types/react", "@types/react-dom", "@types/node"].map(
    (name) => `${name}@${devDependencies[name]}`,
  );
  write("package.json", JSON.stringify({ private: true, type: "module" }));
  const flags = ["--prefer-offline", "--no-audit", "--no-fund"];
  await run("npm", ["install", ...flags, `./agenthost-client-${version}.tgz`, ...own], { cwd: project });

  cpSync(join(PACKAGE_DIR, "examples"), project, { recursive: true });
  const compilerOptions = { strict: true, module: "nodenext", jsx: "react-jsx", types: ["node"], outDir: "out" };
  write("tsconfig.json", JSON.stringify({ compilerOptions }));
  write("app.ts", APP);
  await run(join(PACKAGE_DIR, "node_modules/.bin/tsc"), [], { cwd: project }).catch(
    ({ stdout }: { stdout: string }) => {
      throw new Error(stdout);
    },
  );

  write("main.js", 'import "@agenthost/client/components.css"; import "./out/app.js";');
  write("index.html", '<!doctype html><script type="module" src="/main.js"></script><div id="app"></div>');
  await build({ root: project, logLevel: "error" });
  server = await preview({ root: project, logLevel: "error", preview: { host: "127.0.0.1", port: 0 } });
  if (!server.httpServer.listening) await once(server.httpServer, "listening");
  origin = `http://127.0.0.1:${(server.httpServer.address() as AddressInfo).port}`;
});

test.afterAll(async () => {
  await server.close();
  rmSync(project, { recursive: true, force: true });
});

interface App {
  connect: typeof import("@agenthost/client").connect;
  showAgent: typeof import("../examples/components.js").showAgent;
  showAgents: typeof import("../examples/react.js").showAgents;
  showConversation: typeof import("../examples/conversation.js").showConversation;
}

async function showAgents(page: Page, url: string, token: string, workspaceId: string): Promise<void> {
  await page.goto(origin);
  await page.evaluate(
    (args) => (window as unknown as App).showAgents(document.querySelector("#app") as HTMLElement, ...args),
    [url, token, workspaceId] as const,
  );
}

test("the README shows the examples as they are", () => {
  for (const example of ["node.ts", "questions.ts", "turns.ts", "react.tsx", "conversation.tsx", "components.tsx"])
    expect(read("README.md")).toContain(read(`examples/${example}`));
});

test("the Node example finds the socket, prints the reply and exits", async ({ host }) => {
  const { stdout, stderr } = await run(process.execPath, ["out/node.js"], { cwd: project, env: host.env });
  expect(stdout).toBe("hello\n");
  expect(stderr).toContain("echo is idle");
});

test("the questions example shows a call, and approves that one", async ({ host }) => {
  const form = await host.ask("AskUserQuestion", { questions: [{ question: "Which store?" }] });
  const call = await host.ask("Bash", { command: "make" });
  const example = run(process.execPath, ["out/questions.js"], { cwd: project, env: host.env });
  example.child.stdout?.once("data", () => example.child.stdin?.end("yes\n"));
  expect((await example).stdout).toBe('Bash: make\n{"command":"make"}\nApprove? ');
  expect(await call.decision).toEqual({ behavior: "allow" });
  const { questions } = await host.client.agents.listQuestions({});
  expect(questions.map(({ questionId }) => questionId)).toEqual([form.questionId]);
});

test("the turns example prints a turn as it goes, and then the workspace's turns", async ({ host }) => {
  const { stdout } = await run(process.execPath, ["out/turns.js"], { cwd: project, env: host.env });
  expect(stdout).toMatch(/^(hello)?\nCOMPLETED: hello\nhello -> hello\n$/);
});

test("the conversation example shows each turn once, with its queue and question, across a crash", async ({
  page,
  host,
}) => {
  const url = await host.listen("--allow-origin", origin);
  const binding = await host.launch("demo");
  const { terminalId } = binding;
  await host.client.agents.prompt({ terminalId, text: "first", wait: true });
  await page.goto(origin);
  await page.evaluate(
    (args) => (window as unknown as App).showConversation(document.querySelector("#app") as HTMLElement, ...args),
    [url, host.token, terminalId] as const,
  );
  const turns = page.getByRole("article");
  await expect(turns.getByRole("paragraph")).toHaveText(["first"]);

  await host.prompt(binding, "echo:ask Keep it?");
  await expect(turns.nth(1)).toContainText("Keep it? (open)");
  await page.getByLabel("Prompt").fill("echo:ask Delete it?");
  await page.keyboard.press("Enter");
  await expect(page.getByRole("listitem")).toHaveText(["echo:ask Delete it?"]);
  await host.prompt(binding, "last");
  await button(page, "Approve").click();
  await expect(turns.nth(2)).toContainText("Delete it? (open)");

  await host.stop("SIGKILL");
  await expect(page.getByRole("status")).toHaveText("stale");
  await host.startListening(new URL(url).host, "--allow-origin", origin);
  // A crash can lose the last second of a screen, and the host answers no dialog that it cannot see.
  await host.client.write(terminalId, "y");
  const prompts = ["first", "echo:ask Keep it?", "echo:ask Delete it?", "last"];
  await expect(turns.getByRole("paragraph")).toHaveText(prompts);
  await expect(turns.getByRole("heading")).toHaveText(prompts);
  await expect(turns.locator("aside")).toHaveText(["Keep it? (allowed)", "Delete it? (closed)"]);
  await expect(page.getByRole("listitem")).toHaveCount(0);
  await expect(button(page, "Approve")).toHaveCount(0);
  await expect(page.getByRole("status")).toHaveText("live");
});

test("the components example shows a conversation, its question and its terminal", async ({ page, host }) => {
  const url = await host.listen("--allow-origin", origin);
  const { terminalId } = await host.launch("demo");
  await page.goto(origin);
  await page.evaluate(
    (args) => (window as unknown as App).showAgent(document.querySelector("#app") as HTMLElement, ...args),
    [url, host.token, terminalId] as const,
  );
  await page.getByRole("textbox", { name: "Prompt" }).fill("echo:ask Go **on**?");
  await page.keyboard.press("Enter");
  await expect(screen(page).getByText("Press y")).toBeInViewport();
  await expect(button(page, "Approve")).toHaveCSS("background-color", "rgb(37, 89, 199)");
  await button(page, "Approve").click();
  await expect(page.getByRole("article").getByRole("strong")).toHaveText("on");
});

test("the React example follows an agent from an allowed origin", async ({ page, host }) => {
  await showAgents(page, await host.listen("--allow-origin", origin), host.token, "demo");
  await host.prompt(await host.launch("demo"), "echo:wait");
  await expect(page.getByRole("listitem")).toContainText("echo is working");
  await expect(page.getByRole("img")).toHaveAccessibleName("echo, working");
});

test("a page from another origin gets nothing, even with the token", async ({ page, host }) => {
  const url = await host.listen();
  await host.launch("demo");
  const blocked = page.waitForEvent("console", (message) => message.text().includes("blocked by CORS policy"));
  await showAgents(page, url, host.token, "demo");
  await blocked;
  await expect(page.getByRole("list")).toHaveAttribute("aria-busy", "true");
  await expect(page.getByRole("listitem")).toHaveCount(0);
});

test("twenty workspaces and ten terminals take two streams, and typing still gets through", async ({ page, host }) => {
  const url = await host.listen("--allow-origin", origin);
  const terminalIds: string[] = [];
  for (let n = 0; n < 20; n++) await host.report(`w${n}`, `t${n}`, "codex", "Start");
  for (let n = 0; n < 10; n++) {
    const { terminal } = await host.client.terminals.createTerminal({ workspaceId: `w${n}`, command: "exec cat" });
    terminalIds.push(terminal?.terminalId ?? "");
  }
  const streams: string[] = [];
  page.on("request", (request) =>
    streams.push(...(/(Watch|Stream)\w+$/.exec(request.method() === "POST" ? request.url() : "")?.slice(0, 1) ?? [])),
  );

  await page.goto(origin);
  await page.evaluate(
    async ({ url, token, terminalIds }) => {
      const host = (window as unknown as App).connect({ url, token });
      const mirrored = [...Array(20).keys()].map(
        (n) => new Promise<void>((seen) => host.mirror.onWorkspace(`w${n}`, seen)),
      );
      const echoed = terminalIds.map(
        (terminalId, n) =>
          new Promise<void>((seen) => {
            let text = "";
            host.watchOutput(terminalId, {
              onOutput: ({ data }) => {
                text += new TextDecoder().decode(data);
                if (text.includes(`typed in ${n}`)) seen();
              },
            });
          }),
      );
      await Promise.all(mirrored);
      await Promise.all([...echoed, ...terminalIds.map((terminalId, n) => host.write(terminalId, `typed in ${n}`))]);
    },
    { url, token: host.token, terminalIds },
  );
  expect(streams.sort()).toEqual(["StreamOutputs", "WatchAllWorkspaces"]);
});
