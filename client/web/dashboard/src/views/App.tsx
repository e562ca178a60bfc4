import { Code } from "@agenthost/client";
import { AgentHostProvider } from "@agenthost/client/react";
import { type ReactNode, useEffect, useState } from "react";

import { type Session, signOut } from "../state/session.js";
import { Dashboard } from "./Dashboard.js";
import { SignIn } from "./SignIn.js";

export function App({ initial }: { initial: Session }): ReactNode {
  const [session, setSession] = useState(initial);
  const { host, problem } = session;

  useEffect(() => {
    return host?.mirror.onStatus(() => {
      if (host.mirror.status.error?.code !== Code.Unauthenticated) return;
      setSession(signOut("The host no longer accepts this tab's sign-in."));
    });
  }, [host]);

  if (!host) return <SignIn problem={problem} onSession={setSession} />;
  return (
    <AgentHostProvider host={host}>
      <Dashboard />
    </AgentHostProvider>
  );
}
