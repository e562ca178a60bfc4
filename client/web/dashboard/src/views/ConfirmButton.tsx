import { type ReactNode, useState } from "react";

import { Button, Problem, useAction, useLive, useTypingGuard } from "../kit.js";
import { Dialog } from "./parts.js";

interface Props {
  label: string;
  /** Names what will end. */
  title: string;
  children: ReactNode;
  onConfirm: () => Promise<void>;
}

/** A button for what cannot be undone. It asks first. */
export function ConfirmButton(props: Props): ReactNode {
  const [asking, setAsking] = useState(false);
  const live = useLive();
  return (
    <>
      <Button off={!live} onClick={() => setAsking(true)}>
        {props.label}
      </Button>
      {asking && <Confirmation {...props} onClose={() => setAsking(false)} />}
    </>
  );
}

function Confirmation({ label, title, children, onConfirm, onClose }: Props & { onClose: () => void }): ReactNode {
  const action = useAction();
  const guard = useTypingGuard();
  return (
    <Dialog title={title} onClose={onClose}>
      {(close) => (
        <>
          {children}
          <Problem text={action.error} />
          <div className="buttons" {...guard}>
            <Button onClick={close}>Cancel</Button>
            <Button look="danger" off={action.busy} onClick={() => action.run(() => onConfirm().then(close))}>
              {label}
            </Button>
          </div>
        </>
      )}
    </Dialog>
  );
}
