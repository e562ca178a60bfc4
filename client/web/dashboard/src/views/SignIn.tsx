import { type ReactNode, useState } from "react";

import { Button, Form, Problem, useAction } from "../kit.js";
import { type Session, signIn } from "../state/session.js";
import { Brand } from "./parts.js";

export function SignIn({ problem, onSession }: { problem?: string; onSession: (session: Session) => void }): ReactNode {
  const [token, setToken] = useState("");
  const action = useAction();
  return (
    <main className="sign-in">
      <div className="card">
        <Brand />
        <Problem text={problem} />
        <p>To sign this browser in, run this on the host&rsquo;s machine:</p>
        <pre className="command">agenthost dashboard</pre>
        <details>
          <summary>I have a token</summary>
          <Form className="fields" onSubmit={() => action.run(async () => onSession(await signIn(token)))}>
            <label>
              Token
              <input
                className="ah-input"
                type="password"
                autoComplete="off"
                required
                value={token}
                onChange={(event) => setToken(event.target.value)}
              />
              <small>A host that was started with --listen, as in a container, keeps one in its token file.</small>
            </label>
            <Button type="submit" look="primary">
              Sign in
            </Button>
          </Form>
        </details>
      </div>
    </main>
  );
}
