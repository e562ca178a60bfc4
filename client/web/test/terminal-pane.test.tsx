// @vitest-environment happy-dom
import { act, cleanup, render, screen } from "@testing-library/react";
import { afterEach, expect, test, vi } from "vitest";

import { Model, ModelContext } from "../dashboard/src/state/model.js";
import { AgentPane } from "../dashboard/src/views/AgentPane.js";
import { AgentHostProvider } from "../src/react/index.js";
import { agent, picture, settle, upserted } from "./fake.js";
import { fakeHistory } from "./history.js";

// xterm.js needs a real browser.
vi.mock("../src/components/terminal/viewer.js", () => ({
  Viewer: class {
    dispose = vi.fn();
  },
}));
afterEach(cleanup);

async function mount(hibernated: boolean) {
  const fake = fakeHistory();
  render(
    <AgentHostProvider host={fake.host}>
      <ModelContext value={new Model(fake.host)}>
        <AgentPane workspaceId="w" terminalId="a" />
      </ModelContext>
    </AgentHostProvider>,
  );
  await act(() => settle());
  await act(() => fake.bindings(...picture("c", agent("w", "a", { hibernated }))));
  act(() => screen.getByRole("button", { name: "Terminal" }).click());
  await act(() => settle());
  return { ...fake, views: () => fake.all("StreamOutputs").length };
}

test("the dashboard views a hibernated agent's terminal only when a person asks", async () => {
  const { views } = await mount(true);
  expect([views(), document.querySelector(".state")?.textContent]).toEqual([0, "hibernated"]);
  act(() => screen.getByRole("button", { name: "Wake it" }).click());
  await act(() => settle());
  expect(views()).toBe(1);
});

test("a tab that is shown again does not wake an agent that hibernated meanwhile", async () => {
  const { host, views, bindings } = await mount(false);
  const setHidden = (hidden: boolean) =>
    act(async () => {
      vi.spyOn(document, "hidden", "get").mockReturnValue(hidden);
      if (hidden) host.pause();
      else host.resume();
      document.dispatchEvent(new Event("visibilitychange"));
      await settle();
    });
  await setHidden(true);
  await setHidden(false);
  await act(() =>
    bindings(upserted("c", agent("w", "a", { hibernated: true })), { change: { case: "synced", value: {} } }),
  );
  await act(() => settle());
  expect(views()).toBe(1);
});
