import { type ChildProcess, execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, copyFileSync, readFileSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { text as readText } from "node:stream/consumers";
import { promisify } from "node:util";

import type { MessageInitShape } from "@bufbuild/protobuf";
import {
  type AgentHost,
  type Binding,
  connect,
  type GetOrCreateRequestSchema,
  type Turn,
} from "@agenthost/client/node";
import { expect } from "@playwright/test";

export const run = promisify(execFile);
export const PACKAGE_DIR = resolve(import.meta.dirname, "../..");

const target = process.env.CARGO_TARGET_DIR ?? resolve(PACKAGE_DIR, "../../target");
export const BINARY = process.env.AGENTHOST_TEST_BIN ?? join(target, "debug/agenthost");

type LaunchOptions = Exclude<MessageInitShape<typeof GetOrCreateRequestSchema>, { $typeName: string }>;

/** An agent in a terminal that another program owns. */
export interface Outsider {
  workspaceId: string;
  terminalId: string;
  agentId: string;
  agentSessionId: string;
}

/** The agent that `Host.ask` asks as. */
export const ASKER: Outsider = { workspaceId: "shop", terminalId: "t1", agentId: "claude", agentSessionId: "s1" };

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
    this.configure(agents.map((id) => `[agents.${id}]\ncommand = "no-such-program"\n`).join(""));
  }

  /** Adds to the config file, for the next start. */
  configure(toml: string): void {
    appendFileSync(join(this.folder(".config/agenthost"), "config.toml"), `${toml}\n`);
  }

  async startAgainWith(toml: string): Promise<void> {
    await this.stop();
    this.configure(toml);
    await this.start();
  }

  start(...args: string[]): Promise<void> {
    return this.#serve(BINARY, args, this.env);
  }

  /** Starts a copy of the binary, away from the checkout, which serves the page that is inside it. */
  startInstalled(): Promise<void> {
    const copy = join(this.folder("bin"), "agenthost");
    copyFileSync(BINARY, copy);
    return this.#serve(copy, [], { ...this.env, AGENTHOST_DASHBOARD_DIR: "" });
  }

  async #serve(binary: string, args: string[], env: NodeJS.ProcessEnv): Promise<void> {
    const child = spawn(binary, ["serve", ...args], { env, stdio: ["ignore", "ignore", "pipe"] });
    child.stderr.on("data", (data: Buffer) => (this.log += data.toString()));
    this.#process = child;
    await once(child, "spawn");
    const answers = () =>
      this.client.admin.getStatus({}).then(
        ({ pid }) => pid,
        () => this.log,
      );
    await expect.poll(answers, { intervals: [20] }).toBe(child.pid);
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

  /** As a reboot does: the host, its keeper and these agents all end with no word to each other. */
  async loseEverything(agents: number[]): Promise<void> {
    const parent = async (pid: number) => Number((await run("ps", ["-o", "ppid=", "-p", String(pid)])).stdout);
    const isKeeper = (pid: number) => readFileSync(`/proc/${pid}/cmdline`, "utf8").split("\0")[1] === "keeper";
    let keeper = agents[0] ?? 1;
    while (keeper > 1 && !isKeeper(keeper)) keeper = await parent(keeper);
    expect(keeper).toBeGreaterThan(1);
    await this.stop("SIGKILL");
    process.kill(keeper, "SIGSTOP");
    for (const pid of [...agents, keeper]) process.kill(pid, "SIGKILL");
    await this.start();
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

  /** Signs a browser in, and shows that terminal, that workspace, or else the inbox. */
  async link(place?: { workspaceId: string; terminalId?: string }): Promise<string> {
    const link = await this.cli("dashboard", "--no-open");
    if (!place) return link;
    const { workspaceId: workspace, terminalId: terminal } = place;
    const route = terminal ? { view: "agent", workspace, terminal } : { view: "workspace", workspace };
    return `${link}&${new URLSearchParams(route as Record<string, string>)}`;
  }

  folder(name: string): string {
    const path = join(this.home, name);
    mkdirSync(path, { recursive: true });
    return path;
  }

  async launch(workspaceId: string, more: LaunchOptions = {}): Promise<Binding> {
    const timeout = { seconds: 60n };
    const { binding } = await this.client.agents.getOrCreate({ workspaceId, agentId: "echo", timeout, ...more });
    if (!binding) throw new Error("GetOrCreate returned no binding.");
    return binding;
  }

  async prompt({ terminalId }: Binding, text: string): Promise<void> {
    await this.client.agents.prompt({ terminalId, text });
  }

  /** Prompts, and returns once the turn has ended or asks. */
  async turn({ terminalId }: Binding, text: string): Promise<Turn | undefined> {
    return (await this.client.agents.prompt({ terminalId, text, wait: true })).turn;
  }

  async shell(workspaceId: string, command: string, more = {}): Promise<{ workspaceId: string; terminalId: string }> {
    const { terminal } = await this.client.terminals.createTerminal({ workspaceId, command, ...more });
    return { workspaceId, terminalId: terminal?.terminalId ?? "" };
  }

  async bindings(workspaceId: string): Promise<Binding[]> {
    return (await this.client.agents.listByWorkspace({ workspaceId })).bindings;
  }

  /** Text, tool calls and usage of a running turn, as docs/history.md has them. */
  async note({ terminalId, agentId, agentSessionId }: Outsider, notes: object[]): Promise<void> {
    const payload = JSON.stringify({ hook_event_name: "Progress", notes });
    const { ignoredBecause } = await this.client.agents.reportEvent({ terminalId, agentId, agentSessionId, payload });
    expect(ignoredBecause).toBe("");
  }

  /** An event of an agent in an external terminal. `text` is its question or its error. */
  async report(workspaceId: string, terminalId: string, agentId: string, event: string, text = ""): Promise<void> {
    const request = { workspaceId, terminalId, agentId, event, prompt: text, reply: text };
    const { applied, ignoredBecause } = await this.client.agents.reportEvent(request);
    if (!applied) throw new Error(`${event} was ignored: ${ignoredBecause}`);
  }

  /** Asks as Claude Code does, from an external terminal, and returns once the question is open. */
  async ask(tool: string, input: object, more: object = {}, who = ASKER): Promise<Asked> {
    const ids = async () =>
      (await this.client.agents.listQuestions({})).questions.map((question) => question.questionId);
    const before = await ids();
    const env = { ...this.env, AGENTHOST_WORKSPACE_ID: who.workspaceId, AGENTHOST_TERMINAL_ID: who.terminalId };
    const args = ["hook", "--answer", "--agent", "claude", "--pid", String(process.pid)];
    const hook = spawn(BINARY, args, { env, stdio: ["pipe", "pipe", "ignore"] });
    this.#hooks.push(hook);
    const event = { hook_event_name: "PermissionRequest", session_id: who.agentSessionId, cwd: "/srv/shop" };
    hook.stdin.end(JSON.stringify({ ...event, tool_name: tool, tool_input: input, ...more }));
    const decision = readText(hook.stdout).then(
      (output) =>
        output && (JSON.parse(output) as { hookSpecificOutput: { decision: unknown } }).hookSpecificOutput.decision,
    );
    let questionId = "";
    await expect
      .poll(async () => (questionId = (await ids()).find((id) => !before.includes(id)) ?? ""), { intervals: [20] })
      .not.toBe("");
    const deny = () =>
      this.client.agents.respond({
        terminalId: who.terminalId,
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
