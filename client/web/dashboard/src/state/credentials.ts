// While no host runs, any user of the machine can listen on its port. That user gets what a tab sends, and by serving a
// page also what it stores. So a tab sends and stores only a token that ends with the host's run. It makes each run's
// token with a key, which the browser keeps in a form that can sign and cannot be read.

import { hmac } from "@noble/hashes/hmac.js";
import { sha256 } from "@noble/hashes/sha2.js";
import { bytesToHex, utf8ToBytes } from "@noble/hashes/utils.js";

import { inDatabase } from "./database.js";

// Local storage is this origin's alone. A cookie would go to every port of localhost.
export const TOKEN_ITEM = "token";
const UNAUTHENTICATED = "16";

type Signal = AbortSignal | null | undefined;

const sign = (key: string, text: string) => bytesToHex(hmac(sha256, utf8ToBytes(key), utf8ToBytes(text)));

/** Without TLS off localhost the browser keeps no key, so each tab holds it in memory. */
let keyInMemory: string | undefined;

export function storedToken(): string {
  return localStorage.getItem(TOKEN_ITEM) ?? "";
}

/** Takes the listener's lasting token, which is neither sent nor kept. Returns whether the host accepts it. */
export async function adopt(lastingToken: string): Promise<boolean> {
  const token = sign(sign(lastingToken.trim(), "agenthost tab key"), await challenge());
  if (!(await fetchKey(token))) return false;
  localStorage.setItem(TOKEN_ITEM, token);
  return true;
}

/** Signs out every tab of this browser. */
export async function forget(): Promise<void> {
  keyInMemory = undefined;
  await inDatabase("keys", (keys) => keys.clear()).catch(() => undefined);
  localStorage.removeItem(TOKEN_ITEM);
}

/** Gets the key for a token that is still good, unless the browser has it. */
export async function recoverKey(): Promise<void> {
  if (storedToken() && !(await storedKey())) await fetchKey(storedToken());
}

/** Returns whether there is now another token than the one that the host refused. */
export async function renewToken(refused: string, signal: Signal): Promise<boolean> {
  if (storedToken() === refused) {
    const text = await challenge(signal);
    const key = await storedKey();
    const signed = key && bytesToHex(new Uint8Array(await crypto.subtle.sign("HMAC", key, utf8ToBytes(text))));
    const token = signed ?? (keyInMemory && sign(keyInMemory, text));
    if (token && storedToken()) localStorage.setItem(TOKEN_ITEM, token);
  }
  return storedToken() !== refused;
}

/** Sends a call with the current token. One that a new host refuses has had no effect, so it is sent again. */
export const signedFetch: typeof fetch = async (url, init) => {
  const send = (token: string) => {
    const headers = new Headers(init?.headers);
    headers.set("authorization", `Bearer ${token}`);
    return fetch(url, { ...init, headers });
  };
  const token = storedToken();
  const response = await send(token);
  const isRefused = response.headers.get("grpc-status") === UNAUTHENTICATED;
  return isRefused && (await renewToken(token, init?.signal)) ? send(storedToken()) : response;
};

async function challenge(signal?: Signal): Promise<string> {
  const response = await fetch("/challenge", { method: "POST", signal });
  const text = await response.text();
  if (!response.ok) throw new Error(text);
  return text;
}

function storedKey(): Promise<CryptoKey | undefined> {
  return inDatabase("keys", (keys) => keys.get("tab") as IDBRequest<CryptoKey | undefined>).catch(() => undefined);
}

async function fetchKey(token: string): Promise<boolean> {
  const response = await fetch("/key", { method: "POST", headers: { authorization: `Bearer ${token}` } });
  if (!response.ok) return false;
  keyInMemory = await response.text();
  if (!isSecureContext) return true;
  const algorithm = { name: "HMAC", hash: "SHA-256" };
  const key = await crypto.subtle.importKey("raw", utf8ToBytes(keyInMemory), algorithm, false, ["sign"]);
  // Where the database is switched off, the key in memory does.
  await inDatabase("keys", (keys) => keys.put(key, "tab")).catch(() => undefined);
  return true;
}
