import "../../src/components/styles.css";
import "./styles/frame.css";
import "./styles/panes.css";

import { StrictMode } from "react";
import { createRoot } from "react-dom/client";

import { adaptTerminalsToPolicy } from "./csp.js";
import { hasCode, resumeSession } from "./state/session.js";
import { App } from "./views/App.js";

adaptTerminalsToPolicy();

// A new link pasted into this tab changes only the fragment.
addEventListener("hashchange", () => hasCode() && location.reload());

const root = document.getElementById("root");
if (!root) throw new Error("The page has no #root element.");
const session = await resumeSession();
createRoot(root).render(
  <StrictMode>
    <App initial={session} />
  </StrictMode>,
);
