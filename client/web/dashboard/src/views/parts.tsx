import { type Binding, bindingLabel } from "@agenthost/client";
import { type Timestamp, timestampMs } from "@bufbuild/protobuf/wkt";
import { type ReactNode, useEffect, useId, useRef } from "react";

import { formatSpan } from "../format.js";
import { Store, useSelected } from "../state/store.js";

export function Brand(): ReactNode {
  return (
    <h1 className="brand">
      <img src="/icon.svg" alt="" width="22" height="22" />
      agenthost
    </h1>
  );
}

export function Problem({ text }: { text?: string }): ReactNode {
  return text ? (
    <p role="alert" className="problem">
      {text}
    </p>
  ) : null;
}

export function Empty({ title, children }: { title: string; children?: ReactNode }): ReactNode {
  return (
    <div className="empty">
      <h2>{title}</h2>
      {children}
    </div>
  );
}

export function StateWord({ binding }: { binding: Binding }): ReactNode {
  const word = bindingLabel(binding);
  return <span className={`state ${word}`}>{word}</span>;
}

const clock = new Store(Date.now());
setInterval(() => clock.set(Date.now()), 1000);

export function Elapsed({ since, coarse }: { since?: Timestamp | Date; coarse?: boolean }): ReactNode {
  const start = since instanceof Date ? since.getTime() : since && timestampMs(since);
  const text = useSelected(clock, (now) => (start === undefined ? "" : formatSpan(now - start, coarse)));
  return <span className="elapsed">{text}</span>;
}

export function Form(props: { className?: string; onSubmit: () => void; children: ReactNode }): ReactNode {
  return (
    <form
      className={props.className}
      onSubmit={(event) => {
        event.preventDefault();
        props.onSubmit();
      }}
    >
      {props.children}
    </form>
  );
}

/** A modal dialog. `children` gets the function that closes it and gives the focus back. */
export function Dialog(props: {
  title: string;
  onClose: () => void;
  children: (close: () => void) => ReactNode;
}): ReactNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const id = useId();
  useEffect(() => {
    if (!dialog.current?.open) dialog.current?.showModal();
  }, []);
  const close = () => document.querySelector<HTMLDialogElement>(`#${CSS.escape(id)}`)?.close();
  return (
    <dialog ref={dialog} id={id} aria-label={props.title} onClose={props.onClose}>
      <h2>{props.title}</h2>
      {props.children(close)}
    </dialog>
  );
}
