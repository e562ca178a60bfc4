import { AgentState, type Binding, bindingLabel, TurnStatus } from "@agenthost/client";
import { type Timestamp, timestampMs } from "@bufbuild/protobuf/wkt";
import { type ReactNode, useId, useLayoutEffect, useRef } from "react";

import { formatSpan } from "../kit.js";
import { type Someone, useModel } from "../state/model.js";
import { linkTo } from "../state/route.js";
import { Store, useSelected } from "../state/store.js";

export function Brand(): ReactNode {
  return (
    <h1 className="brand">
      <img src="/icon.svg" alt="" width="22" height="22" />
      <span>agenthost</span>
    </h1>
  );
}

const GLYPHS = {
  inbox: "M3 13h5l1.5 3h5l1.5-3h5M5.5 5h13L21 13v6H3v-6z",
  ended: "M4 12a8 8 0 1 0 2.5-5.8L4 8.5M4 4v4.5h4.5M12 8v4.5l3 1.5",
  search: "M11 4a7 7 0 1 0 0 14 7 7 0 0 0 0-14zm5 12 4.5 4.5",
  menu: "M4 7h16M4 12h16M4 17h16",
  close: "M6 6l12 12M18 6 6 18",
  check: "m5 12.5 4.5 4.5L19 7.5",
};

export function Glyph({ name, size = 18 }: { name: keyof typeof GLYPHS; size?: number }): ReactNode {
  return (
    <svg className="glyph" viewBox="0 0 24 24" width={size} height={size} aria-hidden>
      <path d={GLYPHS[name]} />
    </svg>
  );
}

export function Empty({ title, children }: { title: string; children?: ReactNode }): ReactNode {
  return (
    <div className="empty">
      <h3>{title}</h3>
      {children}
    </div>
  );
}

/** An idle agent is told by how its last turn ended. */
export function standing(binding: Binding): string {
  const { state, hibernated, unreachable, lastTurnStatus } = binding;
  if (state !== AgentState.IDLE || hibernated || unreachable) return bindingLabel(binding);
  if (lastTurnStatus === TurnStatus.COMPLETED) return "finished";
  return lastTurnStatus === TurnStatus.INTERRUPTED ? "interrupted" : "ready";
}

export function StateWord({ binding }: { binding: Binding }): ReactNode {
  const word = standing(binding);
  return <span className={`state ${word}`}>{word}</span>;
}

export function WorkspaceName({ id }: { id: string }): ReactNode {
  const model = useModel();
  return <bdi title={id}>{useSelected(model.names, () => model.workspaceName(id))}</bdi>;
}

/** Such as "claude in api/web", and on which host. With `linked`, it leads to the conversation. */
export function Who({ someone, linked }: { someone: Someone; linked?: boolean }): ReactNode {
  const model = useModel();
  const name = useSelected(model.names, () => model.agentName(someone));
  const host = model.hostName(someone);
  const text = (
    <>
      <b>
        <bdi>{name}</bdi>
      </b>{" "}
      in <WorkspaceName id={someone.workspaceId} /> {host && <bdi className="tag">{host}</bdi>}
    </>
  );
  return linked ? (
    <a className="who" href={linkTo(model.routeTo(someone))}>
      {text}
    </a>
  ) : (
    <span className="who">{text}</span>
  );
}

const clock = new Store(Date.now());
setInterval(() => clock.set(Date.now()), 1000);

type Moment = Timestamp | number | undefined;

function useSpan(since: Moment, coarse?: boolean): string {
  const start = typeof since === "object" ? timestampMs(since) : since;
  return useSelected(clock, (now) => (start === undefined ? "" : formatSpan(now - start, coarse)));
}

export function Elapsed({ since, coarse }: { since: Moment; coarse?: boolean }): ReactNode {
  return <span className="elapsed">{useSpan(since, coarse)}</span>;
}

export function Ago({ at }: { at: Moment }): ReactNode {
  const span = useSpan(at, true);
  return <span className="elapsed">{span ? `${span} ago` : "just now"}</span>;
}

/** A modal dialog. `children` gets the function that closes it and gives the focus back. */
export function Dialog(props: {
  title: string;
  className?: string;
  onClose: () => void;
  children: (close: () => void) => ReactNode;
}): ReactNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const id = useId();
  useLayoutEffect(() => {
    if (!dialog.current?.open) dialog.current?.showModal();
  }, []);
  const close = () => document.querySelector<HTMLDialogElement>(`#${CSS.escape(id)}`)?.close();
  return (
    <dialog ref={dialog} id={id} className={props.className} aria-label={props.title} onClose={props.onClose}>
      <h2>{props.title}</h2>
      {props.children(close)}
    </dialog>
  );
}
