import { Code } from "@agenthost/client";
import { AgentHostProvider } from "@agenthost/client/react";
import { type ReactNode, useEffect, useState } from "react";

import { TOKEN_ITEM } from "../state/credentials.js";
import type { Session } from "../state/session.js";
import { Dashboard } from "./Dashboard.js";
import { SignIn } from "./SignIn.js";

export function App({ initial }: { initial: Session }): ReactNode {
  const [session, setSession] = useState(initial);
  const { host, problem } = session;

  useEffect(() => {
    return host?.mirror.onStatus(() => {
      if (host.mirror.status.error?.code !== Code.Unauthenticated) return;
      setSession({ problem: "The host no longer accepts this browser's sign-in." });
    });
  }, [host]);
  // Another tab has signed in or out.
  useEffect(() => {
    const follow = ({ key, newValue }: StorageEvent) => key === TOKEN_ITEM && !host !== !newValue && location.reload();
    addEventListener("storage", follow);
    return () => removeEventListener("storage", follow);
  }, [host]);

  if (!host) return <SignIn problem={problem} onSession={setSession} />;
  return (
    <AgentHostProvider host={host}>
      <Dashboard />
    </AgentHostProvider>
  );
}
