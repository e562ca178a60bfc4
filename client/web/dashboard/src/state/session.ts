import { type AgentHost, Code, connect, ConnectError } from "@agenthost/client";

import { describeError } from "../format.js";

export type Session = { host: AgentHost; problem?: undefined } | { host?: undefined; problem?: string };

// Session storage is this tab's alone. A cookie would go to every port of localhost.
const TOKEN_KEY = "token";

const code = () => new URLSearchParams(location.hash.slice(1)).get("code");

export function hasCode(): boolean {
  return Boolean(code());
}

/** Signs in by the link's one-time code, or by the token that this tab already has. */
export async function resumeSession(): Promise<Session> {
  const oneTimeCode = code();
  let problem: string | undefined;
  if (oneTimeCode) {
    history.replaceState(null, "", location.pathname);
    problem = await redeem(oneTimeCode);
  }
  const token = sessionStorage.getItem(TOKEN_KEY);
  return token ? { host: connect({ url: location.origin, token }) } : { problem };
}

/** Returns what went wrong, if anything. */
async function redeem(oneTimeCode: string): Promise<string | undefined> {
  try {
    const response = await fetch("/sign-in", { method: "POST", headers: { authorization: `Bearer ${oneTimeCode}` } });
    if (!response.ok) return "This link has been used or has expired.";
    sessionStorage.setItem(TOKEN_KEY, await response.text());
    return undefined;
  } catch {
    return "The host did not answer.";
  }
}

export async function signIn(token: string): Promise<Session> {
  try {
    const host = connect({ url: location.origin, token });
    await host.admin.getStatus({}, { timeoutMs: 10_000 });
    sessionStorage.setItem(TOKEN_KEY, token);
    return { host };
  } catch (error) {
    const wrong = ConnectError.from(error).code === Code.Unauthenticated;
    return { problem: wrong ? "That is not this host's token." : describeError(error) };
  }
}

export function signOut(problem: string): Session {
  sessionStorage.removeItem(TOKEN_KEY);
  return { problem };
}
