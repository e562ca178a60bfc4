import { type AgentHost, connect } from "@agenthost/client";

import { describeError } from "../kit.js";
import { isSharing, shareStreams } from "../streams/share.js";
import { adopt, recoverKey, signedFetch, storedToken } from "./credentials.js";
import { go, route } from "./route.js";

export type Session = { host: AgentHost; problem?: undefined } | { host?: undefined; problem?: string };

const code = () => new URLSearchParams(location.hash.slice(1)).get("code");

function open(): AgentHost {
  // The worker bounds the streams of turns, for all tabs together.
  const turnStreams = isSharing() ? 64 : 1;
  return connect({ url: location.origin, token: "", fetch: signedFetch, interceptors: [shareStreams], turnStreams });
}

export function hasCode(): boolean {
  return Boolean(code());
}

/** Signs in by the link's one-time code, or by what this browser already has. */
export async function resumeSession(): Promise<Session> {
  const oneTimeCode = code();
  let problem: string | undefined;
  if (oneTimeCode) {
    go(route.value, "replaceState");
    problem = await redeem(oneTimeCode);
  }
  // The banner tells of a host that does not answer.
  await recoverKey().catch(() => undefined);
  return storedToken() ? { host: open() } : { problem };
}

/** Returns what went wrong, if anything. */
async function redeem(oneTimeCode: string): Promise<string | undefined> {
  try {
    const response = await fetch("/sign-in", { method: "POST", headers: { authorization: `Bearer ${oneTimeCode}` } });
    return response.ok && (await adopt(await response.text())) ? undefined : "This link has been used or has expired.";
  } catch (error) {
    return describeError(error);
  }
}

export async function signIn(token: string): Promise<Session> {
  try {
    return (await adopt(token)) ? { host: open() } : { problem: "That is not this host's token." };
  } catch (error) {
    return { problem: describeError(error) };
  }
}
