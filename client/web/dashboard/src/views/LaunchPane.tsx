import { AgentIcon } from "@agenthost/client/react";
import type { ReactNode } from "react";

import { Button } from "../kit.js";
import { type Launch, launchName } from "../state/launches.js";
import { useModel } from "../state/model.js";
import { go, linkTo, route } from "../state/route.js";
import { useSelected } from "../state/store.js";
import { dialog } from "./chrome.js";
import { Ago, Elapsed, Empty, WorkspaceName } from "./parts.js";

export function LaunchPane({ id }: { id: string }): ReactNode {
  const { launches } = useModel();
  const find = (all: readonly Launch[]) => all.find((launch) => launch.id === id);
  const [underWay, failed] = [useSelected(launches.underWay, find), useSelected(launches.failed, find)];
  if (failed) {
    return (
      <div className="page">
        <h2>Launch</h2>
        <div className="item">
          <FailedLaunch launch={failed} />
        </div>
      </div>
    );
  }
  if (!underWay) {
    return (
      <div className="empty">
        <h2>This launch is over</h2>
        <a className="ah-button" href={linkTo({ view: "inbox" })}>
          Go to the inbox
        </a>
      </div>
    );
  }
  const { request, startedAt } = underWay;
  return (
    <div className="page" role="status">
      <h2>Launch</h2>
      <Empty title={`${request.resumeSessionId ? "Resuming" : "Starting"} ${launchName(request)}`}>
        <span className="spinner" />
        <p className="ah-prose">
          in {request.workspaceId}, for <span aria-hidden><Elapsed since={startedAt} /></span>
        </p>
        <p>You can work elsewhere meanwhile. The list shows how it goes.</p>
      </Empty>
    </div>
  );
}

export function FailedLaunch({ launch }: { launch: Launch }): ReactNode {
  const { launches } = useModel();
  const { id, request, failure, startedAt } = launch;
  const needsTrust = failure?.reason === "NEEDS_TRUST" && !request.trustWorkspace;
  const retry = () => {
    launches.begin({ ...request, trustWorkspace: request.trustWorkspace || needsTrust });
    launches.dismiss(id);
  };
  const dismiss = () => {
    if (route.value.launch === id) go({ view: "inbox" }, "replaceState");
    launches.dismiss(id);
  };
  return (
    <>
      <div className="byline">
        <AgentIcon agentId={request.agentId} />
        <span className="who">
          <b>{launchName(request)}</b> in <WorkspaceName id={request.workspaceId} />
        </span>
        <span className="verdict bad">Did not start</span>
        <Ago at={startedAt} />
      </div>
      <div className="said">
        <p className="ah-prose" role="alert">
          {failure?.message}
        </p>
        <div className="actions">
          <Button onClick={retry}>{needsTrust ? "Trust the folder and try again" : "Try again"}</Button>
          {!request.resumeSessionId && <Button onClick={() => dialog.set({ name: "launch", retry: launch })}>Change…</Button>}
          <Button look="quiet" onClick={({ detail }) => detail <= 1 && dismiss()}>
            Dismiss
          </Button>
        </div>
      </div>
    </>
  );
}
