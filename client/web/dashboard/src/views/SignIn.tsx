import { type ReactNode, useState } from "react";

import { useAction } from "../state/hooks.js";
import { type Session, signIn } from "../state/session.js";
import { Brand, Form, Problem } from "./parts.js";

export function SignIn({ problem, onSession }: { problem?: string; onSession: (session: Session) => void }): ReactNode {
  const [token, setToken] = useState("");
  const action = useAction();
  return (
    <main className="sign-in">
      <Form className="card" onSubmit={() => action.run(async () => onSession(await signIn(token)))}>
        <Brand />
        <Problem text={problem} />
        <p>To sign in, run this on the host&rsquo;s machine:</p>
        <pre className="command">agenthost dashboard</pre>
        <label>
          Or paste the text of its token file
          <input type="password" autoComplete="off" required value={token} onChange={(e) => setToken(e.target.value)} />
        </label>
        <button className="primary">Sign in</button>
      </Form>
    </main>
  );
}
