// @vitest-environment happy-dom
import { act, cleanup, render, screen } from "@testing-library/react";
import { Profiler, type ReactNode, StrictMode } from "react";
import { renderToStaticMarkup } from "react-dom/server";
import { afterEach, expect, test } from "vitest";

import { AgentState, Code } from "../src/index.js";
import {
  AgentHostProvider,
  AgentIcon,
  PaneIcon,
  useTerminalAgentBinding,
  useTerminalAgentBindings,
} from "../src/react/index.js";
import { agent, fakeHost, picture, removed, settle, upserted } from "./fake.js";

afterEach(cleanup);

function List({ workspaceId }: { workspaceId: string }): ReactNode {
  return useTerminalAgentBindings(workspaceId).map(({ terminalId }) => terminalId);
}

function Pane({ terminalId }: { terminalId: string }): ReactNode {
  return useTerminalAgentBinding("w", terminalId)?.detail;
}

async function mount(children: ReactNode) {
  const fake = fakeHost();
  const wrapper = ({ children }: { children: ReactNode }) => (
    <StrictMode>
      <AgentHostProvider host={fake.host}>{children}</AgentHostProvider>
    </StrictMode>
  );
  const view = render(children, { wrapper });
  await settle();
  return { ...fake, view, send: (...messages: object[]) => act(() => fake.latest().send(...messages)) };
}

test("twenty workspaces share one stream, which closes when they unmount", async () => {
  const { calls, view, latest } = await mount([...Array(20).keys()].map((n) => <List key={n} workspaceId={`w${n}`} />));
  expect(calls).toHaveLength(1);
  view.unmount();
  await settle();
  expect(latest().cancelled).toBe(true);
});

test("a change renders only what shows it", async () => {
  const rendered = new Set<string>();
  const parts = {
    list: <List workspaceId="w" />,
    otherList: <List workspaceId="v" />,
    pane: <Pane terminalId="a" />,
    otherPane: <Pane terminalId="b" />,
    icon: <PaneIcon workspaceId="w" terminalId="a" />,
  };
  const { send } = await mount(
    Object.entries(parts).map(([id, part]) => (
      <Profiler key={id} id={id} onRender={() => rendered.add(id)}>
        {part}
      </Profiler>
    )),
  );
  await send(...picture("c1", agent("w", "a"), agent("w", "b"), agent("v", "c")));

  rendered.clear();
  await send(upserted("c2", agent("w", "a", { detail: "not in the icon" })));
  expect([...rendered].sort()).toEqual(["list", "pane"]);

  rendered.clear();
  await send(upserted("c3", agent("w", "a", { state: AgentState.WORKING })));
  expect([...rendered].sort()).toEqual(["icon", "list", "pane"]);
});

test("a hook follows its arguments without a new stream", async () => {
  const { view, send, calls } = await mount(<List workspaceId="w" />);
  await send(...picture("c1", agent("w", "a"), agent("v", "b")));
  view.rerender(<List workspaceId="v" />);
  await send(upserted("c2", agent("v", "c")));
  expect([view.container.textContent, calls.length]).toEqual(["bc", 1]);
});

test("the icon is a glyph, then the agent's state, and says when that is only the last known", async () => {
  const { send, latest } = await mount(<PaneIcon workspaceId="w" terminalId="a" />);
  const label = () => screen.getByRole("img").getAttribute("aria-label");
  expect(label()).toBe("terminal");
  await send(...picture("c1", agent("w", "a", { state: AgentState.WAITING })));
  expect(label()).toBe("echo, waiting");
  await act(() => latest().fail(Code.Unavailable));
  expect(label()).toBe("echo, waiting, last known");
  await settle(100);
  await send(removed("c2", agent("w", "a")));
  await act(() => settle(200));
  expect(label()).toBe("terminal");
});

test("the icon tells a hibernated agent from an idle one", async () => {
  const { send } = await mount(<PaneIcon workspaceId="w" terminalId="a" />);
  await send(...picture("c1", agent("w", "a", { hibernated: true })));
  expect(screen.getByRole("img").getAttribute("aria-label")).toBe("echo, hibernated");
  await send(upserted("c2", agent("w", "a")));
  expect(screen.getByRole("img").getAttribute("aria-label")).toBe("echo, idle");
});

test("every state differs in shape, not only in colour", () => {
  const { IDLE, WORKING, WAITING, FAILED, SUSPENDED } = AgentState;
  const looks = [IDLE, WORKING, WAITING, FAILED, SUSPENDED].map((state) => ({ state }));
  const shapes = [...looks, { state: IDLE, hibernated: true }].map((look) =>
    renderToStaticMarkup(<AgentIcon agentId="echo" {...look} />).replace(
      /(fill|stroke|aria-label|data-state)="[^"]*"/g,
      "",
    ),
  );
  expect(new Set(shapes).size).toBe(6);
});

test.each([
  ["codex", "Cx"],
  ["constructor", "Co"],
  ["my-agent", "My"],
  ["--", "?"],
])("the mark of %s is %s", (agentId, letters) => {
  expect(render(<AgentIcon agentId={agentId} />).container.textContent).toBe(letters);
});

test("a hook outside a provider names the fix", () => {
  expect(() => renderToStaticMarkup(<List workspaceId="w" />)).toThrow("<AgentHostProvider");
});
