import { type Agent, Otherwise } from "@agenthost/client";
import type { CallOptions } from "@connectrpc/connect";
import { type ChangeEvent, type ReactNode, useCallback, useState } from "react";

import { Button, CALL_TIMEOUT_MS, Form, Problem, useAction } from "../kit.js";
import { isRefusal } from "../state/ended.js";
import { resolveFolder, useFolder } from "../state/folder.js";
import { usePolled } from "../state/hooks.js";
import type { Launch, LaunchRequest } from "../state/launches.js";
import { useModel } from "../state/model.js";
import { route } from "../state/route.js";
import { Saved } from "../state/saved.js";
import { dialog } from "./chrome.js";
import { Dialog } from "./parts.js";

/** No definition has an id like this. */
const SHELL = " shell";

const lastChoice = new Saved("last-agent-1", "");

/** `retry` is a failed launch, whose choices it starts from. */
export function LaunchDialog({ retry, onClose }: { retry?: Launch; onClose: () => void }): ReactNode {
  return (
    <Dialog title="Launch an agent" className="roomy" onClose={onClose}>
      {(close) => <LaunchForm retry={retry} close={close} />}
    </Dialog>
  );
}

function formOf(request: Partial<LaunchRequest>) {
  const { workspaceId = "", cwd, agentId, definitionId, name = "", model = "", worktree = "", policy } = request;
  return {
    ...{ name, model, worktree },
    folder: cwd ?? (workspaceId.startsWith("/") ? workspaceId : ""),
    choice: definitionId || (agentId === "" ? SHELL : (agentId ?? lastChoice.value)),
    allow: policy?.allow.join("\n") ?? "",
    deny: policy?.deny.join("\n") ?? "",
    deniesOthers: policy?.otherwise === Otherwise.DENY,
    acp: request.acp ?? false,
    keepShell: request.keepShell ?? false,
    trustWorkspace: request.trustWorkspace ?? false,
  };
}

const lines = (text: string) => text.split("\n").flatMap((line) => line.trim() || []);

function LaunchForm({ retry, close }: { retry?: Launch; close: () => void }): ReactNode {
  const { host, launches, names } = useModel();
  const [from] = useState<Partial<LaunchRequest>>(retry?.request ?? { workspaceId: route.value.workspace });
  const [form, setForm] = useState(() => formOf(from));
  // A workspace whose id is no path needs a folder beside it.
  const label = from.workspaceId?.startsWith("/") ? undefined : from.workspaceId;
  const [inLabel, setInLabel] = useState(Boolean(label));
  const checked = useFolder(host, form.folder);
  const action = useAction();
  const catalog = usePolled(
    useCallback((options: CallOptions) => host.agents.listAgents({}, options), [host]),
    10_000,
  );
  const { agents, choice, hasTwoWays } = choose(catalog.value?.agents ?? [], form.choice);

  const launch = async () => {
    const opening = dialog.value;
    // A quick Enter comes before the list of agents does.
    const offered = catalog.value ?? (await host.agents.listAgents({}, { timeoutMs: CALL_TIMEOUT_MS }));
    const { choice, agentId, hasTwoWays } = choose(offered.agents, form.choice);
    const { path } = await resolveFolder(host, form.folder);
    const workspaceId = inLabel && label ? label : path;
    const [name, model, worktree] = [form.name.trim(), form.model.trim(), form.worktree.trim()];
    const rules = { allow: lines(form.allow), deny: lines(form.deny) };
    const hasPolicy = agentId && (form.deniesOthers || rules.allow.length + rules.deny.length > 0);
    const policy = hasPolicy ? { ...rules, otherwise: form.deniesOthers ? Otherwise.DENY : Otherwise.ASK } : undefined;
    if (policy) {
      await host.agents.checkPolicy({ policy }, { timeoutMs: CALL_TIMEOUT_MS }).catch((error: unknown) => {
        if (!isRefusal(error)) throw error;
      });
    }
    // The host would hand over the running agent, with its own model and policy.
    const taken =
      agentId &&
      host.mirror
        .bindings(workspaceId)
        .find((it) => (name && it.name === name) || (worktree && it.branch === worktree));
    if (taken)
      throw new Error(
        `An agent there already has that ${name && taken.name === name ? "name" : "branch"}. Choose another.`,
      );

    // It was cancelled while the host checked.
    if (dialog.value !== opening) return;

    const { keepShell, trustWorkspace } = form;
    const options = {
      definitionId: choice === agentId ? "" : choice,
      name,
      model,
      worktree,
      policy,
      acp: hasTwoWays && form.acp,
      keepShell,
      trustWorkspace,
    };
    lastChoice.update(() => choice);
    close();
    launches.begin({ workspaceId, cwd: path, agentId, ...(agentId && options) });
    if (retry) launches.dismiss(retry.id);
  };

  const text = (key: "folder" | "name" | "model" | "worktree" | "allow" | "deny") => ({
    className: "ah-input",
    spellCheck: false,
    autoCapitalize: "none",
    value: form[key],
    onChange: ({ target }: ChangeEvent<HTMLInputElement | HTMLTextAreaElement>) =>
      setForm({ ...form, [key]: target.value }),
  });
  const check = (key: "acp" | "deniesOthers" | "keepShell" | "trustWorkspace", words: string) => (
    <Check checked={form[key]} onChange={(on) => setForm({ ...form, [key]: on })} words={words} />
  );
  const known = [...names.value.keys()].filter((id) => id.startsWith("/"));
  const isPlainFolder = checked.folder?.inRepository === false;
  const stem = form.folder.trim();
  const isUnfinished = checked.completions.some((completion) => completion.startsWith(stem));
  return (
    <Form className="fields" onSubmit={() => action.run(launch)}>
      <div>
        <label>
          Folder
          <input
            required
            list="folders"
            placeholder="~/code/app"
            aria-describedby="folder-status"
            {...text("folder")}
          />
        </label>
        <small id="folder-status" className={checked.problem && !isUnfinished ? "ah-bad" : undefined}>
          {checked.folder ? `✓ ${checked.folder.path}` : (!isUnfinished && checked.problem) || "A folder on the host."}
        </small>
      </div>
      <datalist id="folders">
        {[...new Set([...known, ...checked.completions])].map((path) => (
          <option key={path} value={path} />
        ))}
      </datalist>
      {label && <Check checked={inLabel} onChange={setInLabel} words={`Add it to the workspace “${label}”`} />}
      <label>
        Agent
        <select
          className="ah-input"
          value={choice}
          onChange={(event) => setForm({ ...form, choice: event.target.value })}
        >
          {agents.flatMap(choices)}
          <option value={SHELL}>{catalog.value ? "No agent, only a shell" : "Looking for agents…"}</option>
        </select>
      </label>
      <fieldset className="fields" disabled={(catalog.value ? choice : form.choice) === SHELL}>
        <div className="columns">
          <label>
            Name
            <input placeholder="Optional" {...text("name")} />
          </label>
          <label>
            Model
            <input placeholder="Its default" {...text("model")} />
          </label>
        </div>
        <label>
          Branch, for a worktree of its own
          <input
            placeholder={isPlainFolder ? "This folder is in no git repository" : "Optional"}
            {...text("worktree")}
          />
        </label>
        <details open={Boolean(from.policy) || undefined}>
          <summary>Policy: answer its questions by rule</summary>
          <div className="fields">
            <div className="columns">
              <label>
                Allow
                <textarea rows={3} placeholder={"shell(git *)\nedit(docs/**)"} {...text("allow")} />
              </label>
              <label>
                Deny
                <textarea rows={3} placeholder="shell(git push *)" {...text("deny")} />
              </label>
            </div>
            {check("deniesOthers", "Deny what no rule allows, instead of asking me")}
          </div>
        </details>
        <div>
          {check("trustWorkspace", "Trust this folder, if the agent asks")}
          {hasTwoWays && check("acp", "Run it over ACP, without its own screen")}
          {check("keepShell", "Keep a shell when the agent exits")}
        </div>
      </fieldset>
      <Problem text={action.error ?? catalog.error} />
      <div className="buttons">
        <Button onClick={close}>Cancel</Button>
        <Button type="submit" look="primary" off={action.busy}>
          Launch
        </Button>
      </div>
    </Form>
  );
}

function Check({
  checked,
  onChange,
  words,
}: {
  checked: boolean;
  onChange: (on: boolean) => void;
  words: string;
}): ReactNode {
  return (
    <label className="ah-check">
      <input type="checkbox" checked={checked} onChange={(event) => onChange(event.target.checked)} />
      {words}
    </label>
  );
}

/** What is `wanted`, or else the first that the host offers. */
function choose(offered: readonly Agent[], wanted: string) {
  const agents = offered.toSorted((a, b) => rank(a) - rank(b));
  const isKnown = wanted === SHELL || agents.some(({ definitionIds }) => definitionIds.includes(wanted));
  const choice = isKnown ? wanted : (agents[0]?.agentId ?? SHELL);
  const { agentId = "", acp } = agents.find(({ definitionIds }) => definitionIds.includes(choice)) ?? {};
  return { agents, choice, agentId, hasTwoWays: acp?.isOnlyWay === false };
}

/** Installed agents first, and among them the one that only echoes last. */
function rank({ installed, agentId }: Agent): number {
  return installed ? Number(agentId === "echo") : 2;
}

function choices({ agentId, name, definitionIds, installed }: Agent): ReactNode[] {
  return definitionIds.map((id) => (
    <option key={id} value={id}>
      {name || agentId}
      {id !== agentId && ` (${id})`}
      {!installed && " – not installed"}
    </option>
  ));
}
