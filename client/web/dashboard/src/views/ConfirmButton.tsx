import { type ReactNode, useState } from "react";

import { useAction, useLive } from "../state/hooks.js";
import { Dialog, Problem } from "./parts.js";

interface Props {
  label: string;
  title: string;
  consequence: string;
  onConfirm: () => Promise<void>;
}

/** A button for what cannot be undone. It asks first. */
export function ConfirmButton({ label, title, consequence, onConfirm }: Props): ReactNode {
  const [asking, setAsking] = useState(false);
  const live = useLive();
  const action = useAction();
  return (
    <>
      <button disabled={!live} onClick={() => setAsking(true)}>
        {label}
      </button>
      {asking && (
        <Dialog title={title} onClose={() => setAsking(false)}>
          {(close) => (
            <>
              <p>{consequence}</p>
              <Problem text={action.error} />
              <div className="buttons">
                <button onClick={close}>Cancel</button>
                <button
                  className="danger"
                  aria-busy={action.busy}
                  onClick={() => action.run(() => onConfirm().then(close))}
                >
                  {label}
                </button>
              </div>
            </>
          )}
        </Dialog>
      )}
    </>
  );
}
