import { execFileSync } from "node:child_process";

import { BINARY, type Host } from "./host.js";

/** Adds the agent `gated`. It is the echo agent, once its folder has a file `go`, and it fails at a file `fail`. */
export function addGatedAgent(host: Host): Promise<void> {
  const command = `until [ -e go ] || [ -e fail ]; do sleep 0.05; done; [ -e go ] || exit 3; exec ${BINARY} echo-agent`;
  return host.startAgainWith(`[definitions."custom:gated"]\nagent = "echo"\ncommand = ${JSON.stringify(`${command} \${1:+--resume "$1"}`)}`);
}

export function makeRepository(host: Host, name: string): string {
  const cwd = host.folder(name);
  const author = ["-c", "user.name=test", "-c", "user.email=test@example.com"];
  for (const args of [["init"], [...author, "commit", "--allow-empty", "-m", "Start"]]) {
    execFileSync("git", args, { cwd, env: host.env, stdio: "ignore" });
  }
  return cwd;
}
