import { type ChildProcess, execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { text as readText } from "node:stream/consumers";
import { promisify } from "node:util";

import { type AgentHost, type Binding, connect } from "@agenthost/client/node";
import { expect } from "@playwright/test";

export const run = promisify(execFile);
export const PACKAGE_DIR = resolve(import.meta.dirname, "../..");

const target = process.env.CARGO_TARGET_DIR ?? resolve(PACKAGE_DIR, "../../target");
const BINARY = process.env.AGENTHOST_TEST_BIN ?? join(target, "debug/agenthost");

export interface Asked {
  questionId: string;
  /** What the hook prints for the agent. */
  decision: Promise<unknown>;
  /** As another caller would, with the reason "elsewhere". */
  deny: () => Promise<unknown>;
  /** Ends the hook. */
  giveUp: () => void;
}

/** The real binary in a scratch home. */
export class Host {
  readonly home = mkdtempSync(join(tmpdir(), "agenthost-web-"));
  readonly socket = join(this.home, "state/host.sock");
  readonly token = "a-token-for-this-test-0123456789abcdef";
  readonly env = {
    PATH: "/usr/bin:/bin",
    HOME: this.home,
    SHELL: "/bin/bash",
    LANG: "C.UTF-8",
    AGENTHOST_STATE_DIR: join(this.home, "state"),
    AGENTHOST_DASHBOARD_DIR: join(PACKAGE_DIR, "dashboard/dist"),
  };
  readonly client: AgentHost = connect({ socket: this.socket });
  log = "";
  #process: ChildProcess | undefined;
  readonly #hooks: ChildProcess[] = [];

  constructor() {
    // These only ever report from external terminals, and no test can start a real one.
    const agents = ["claude", "codex", "copilot", "gemini", "opencode"];
    const config = agents.map((id) => `[agents.${id}]\ncommand = "no-such-program"\n`).join("");
    writeFileSync(join(this.folder(".config/agenthost"), "config.toml"), config);
  }

  async start(...args: string[]): Promise<void> {
    const child = spawn(BINARY, ["serve", ...args], { env: this.env, stdio: ["ignore", "ignore", "pipe"] });
    child.stderr.on("data", (data: Buffer) => (this.log += data.toString()));
    this.#process = child;
    await once(child, "spawn");
    const answers = () =>
      this.client.admin.getStatus({}).then(
        ({ pid }) => pid,
        () => this.log,
      );
    await expect.poll(answers).toBe(child.pid);
  }

  /** Starts over with a TCP listener, and returns its URL. */
  async listen(...args: string[]): Promise<string> {
    await this.stop();
    return this.startListening("127.0.0.1:0", ...args);
  }

  async startListening(address: string, ...args: string[]): Promise<string> {
    const tokenFile = join(this.home, "token");
    writeFileSync(tokenFile, `${this.token}\n`, { mode: 0o600 });
    await this.start("--listen", address, "--token-file", tokenFile, ...args);
    return `http://${(await this.client.admin.getStatus({})).listen}`;
  }

  async stop(signal: NodeJS.Signals = "SIGTERM"): Promise<void> {
    const child = this.#process;
    if (child?.kill(signal)) await once(child, "exit");
    this.#process = undefined;
  }

  async remove(): Promise<void> {
    for (const hook of this.#hooks) hook.kill();
    // What a crashed host left running is for the next one to end.
    if (!this.#process) await this.start();
    await this.stop();
    rmSync(this.home, { recursive: true, force: true });
  }

  async cli(...args: string[]): Promise<string> {
    return (await run(BINARY, args, { env: this.env })).stdout.trim();
  }

  link(): Promise<string> {
    return this.cli("dashboard", "--no-open");
  }

  folder(name: string): string {
    const path = join(this.home, name);
    mkdirSync(path, { recursive: true });
    return path;
  }

  async launch(
    workspaceId: string,
    more: { reuseKey?: string; keepShell?: boolean; cwd?: string } = {},
  ): Promise<Binding> {
    const timeout = { seconds: 60n };
    const { binding } = await this.client.agents.getOrCreate({ workspaceId, agentId: "echo", timeout, ...more });
    if (!binding) throw new Error("GetOrCreate returned no binding.");
    return binding;
  }

  async prompt({ terminalId }: Binding, text: string): Promise<void> {
    await this.client.agents.prompt({ terminalId, text });
  }

  /** An event of an agent in an external terminal. `text` is its question or its error. */
  async report(workspaceId: string, terminalId: string, agentId: string, event: string, text = ""): Promise<void> {
    const request = { workspaceId, terminalId, agentId, event, prompt: text, reply: text };
    const { applied, ignoredBecause } = await this.client.agents.reportEvent(request);
    if (!applied) throw new Error(`${event} was ignored: ${ignoredBecause}`);
  }

  /** Asks as Claude Code does, from the external terminal `t1`, and returns once the question is open. */
  async ask(tool: string, input: object, more: object = {}): Promise<Asked> {
    const ids = async () =>
      (await this.client.agents.listQuestions({})).questions.map((question) => question.questionId);
    const before = await ids();
    const env = { ...this.env, AGENTHOST_WORKSPACE_ID: "shop", AGENTHOST_TERMINAL_ID: "t1" };
    const args = ["hook", "--answer", "--agent", "claude", "--pid", String(process.pid)];
    const hook = spawn(BINARY, args, { env, stdio: ["pipe", "pipe", "ignore"] });
    this.#hooks.push(hook);
    const event = { hook_event_name: "PermissionRequest", session_id: "s1", cwd: "/srv/shop" };
    hook.stdin.end(JSON.stringify({ ...event, tool_name: tool, tool_input: input, ...more }));
    const decision = readText(hook.stdout).then(
      (output) =>
        output && (JSON.parse(output) as { hookSpecificOutput: { decision: unknown } }).hookSpecificOutput.decision,
    );
    let questionId = "";
    await expect.poll(async () => (questionId = (await ids()).find((id) => !before.includes(id)) ?? "")).not.toBe("");
    const deny = () =>
      this.client.agents.respond({
        terminalId: "t1",
        questionId,
        response: { case: "deny", value: { reason: "elsewhere" } },
      });
    return { questionId, decision, deny, giveUp: () => hook.kill() };
  }

  async screen({ terminalId }: { terminalId: string }): Promise<string> {
    return (await this.client.terminals.readScreen({ terminalId })).text;
  }

  async watchers(): Promise<number | undefined> {
    return (await this.client.admin.getStatus({})).counts?.watchers;
  }
}
