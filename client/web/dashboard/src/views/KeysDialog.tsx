import type { ReactNode } from "react";

import { Button } from "../kit.js";
import { KEYS } from "../state/keys.js";
import { Dialog } from "./parts.js";

export function KeysDialog({ onClose }: { onClose: () => void }): ReactNode {
  return (
    <Dialog title="Keys" onClose={onClose}>
      {(close) => (
        <>
          <dl className="ah-facts keys">
            {KEYS.map(([keys, does]) => (
              <div key={keys}>
                <dt>
                  <kbd>{keys}</kbd>
                </dt>
                <dd>{does}</dd>
              </div>
            ))}
          </dl>
          <p className="ah-soft">No letter is a shortcut, and no shortcut answers a question.</p>
          <div className="buttons">
            <Button onClick={close}>Done</Button>
          </div>
        </>
      )}
    </Dialog>
  );
}
