import { type AgentHost, Code, ConnectError } from "@agenthost/client";
import { useEffect, useState } from "react";

import { CALL_TIMEOUT_MS, describeError } from "../kit.js";

const TYPING_PAUSE_MS = 200;

export interface Folder {
  path: string;
  /** Unset where the host does not say. */
  inRepository?: boolean;
}

/** The one path that names a typed folder. Only the host knows its home folder and its links. */
export async function resolveFolder(host: AgentHost, typed: string): Promise<Folder> {
  try {
    return await host.admin.resolveFolder({ path: typed }, { timeoutMs: CALL_TIMEOUT_MS });
  } catch (error) {
    if (![Code.Unimplemented, Code.PermissionDenied].includes(ConnectError.from(error).code)) throw error;
    // The launch itself still checks that the folder is there.
    const parts = typed.trim().split("/");
    if (parts[0] === "" && !parts.includes("..")) return { path: `/${parts.filter((it) => it && it !== ".").join("/")}` };
    throw new Error("This host does not look folders up for you. Give the whole path, starting with “/”.", { cause: error });
  }
}

interface Checked {
  typed?: string;
  folder?: Folder;
  problem?: string;
  /** Ways to go on from what is typed. */
  completions: string[];
}

/** What the host says of the text in a field, once the typing has paused. */
export function useFolder(host: AgentHost, typed: string): Checked {
  const [checked, setChecked] = useState<Checked>({ completions: [] });
  useEffect(() => {
    let isCurrent = true;
    const check = async () => {
      const parent = typed.slice(0, typed.lastIndexOf("/") + 1).trimStart();
      const found = await resolveFolder(host, typed).then(
        (folder) => ({ folder }),
        (error: unknown) => ({ problem: describeError(error) }),
      );
      const inner = await host.admin.resolveFolder({ path: parent }, { timeoutMs: CALL_TIMEOUT_MS }).catch(() => undefined);
      if (isCurrent) setChecked({ typed, ...found, completions: inner?.folders.map((name) => parent + name) ?? [] });
    };
    const timer = setTimeout(() => void check(), TYPING_PAUSE_MS);
    return () => {
      isCurrent = false;
      clearTimeout(timer);
    };
  }, [host, typed]);
  return checked.typed === typed && typed.trim() ? checked : { completions: checked.completions };
}
