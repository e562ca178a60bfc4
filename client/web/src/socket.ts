import { homedir } from "node:os";
import { isAbsolute, join, resolve } from "node:path";

const MAX_SOCKET_BYTES = process.platform === "darwin" ? 103 : 107;

/** The socket that the `agenthost` command uses. */
export function defaultSocket(): string {
  const { AGENTHOST_SOCKET, AGENTHOST_STATE_DIR, XDG_STATE_HOME = "" } = process.env;
  if (AGENTHOST_SOCKET) return resolve(AGENTHOST_SOCKET);
  const states = isAbsolute(XDG_STATE_HOME) ? XDG_STATE_HOME : join(homedir(), ".local/state");
  const socket = resolve(AGENTHOST_STATE_DIR || join(states, "agenthost"), "host.sock");
  if (Buffer.byteLength(socket) <= MAX_SOCKET_BYTES) return socket;
  throw new Error(
    `${socket} is too long for a socket. Set AGENTHOST_SOCKET to the one that \`agenthost status\` shows.`,
  );
}
