// @vitest-environment happy-dom
import { act, cleanup, render } from "@testing-library/react";
import { memo, type ReactNode, StrictMode } from "react";
import { afterEach, expect, test, vi } from "vitest";

import { AgentState, type ConversationTurn, type TurnPart, TurnStatus } from "../src/index.js";
import { AgentHostProvider, useConversation, useOpenQuestions } from "../src/react/index.js";
import { agent, picture, settle } from "./fake.js";
import { event, fakeHistory, turn } from "./history.js";

afterEach(cleanup);

const rendered = vi.fn<(what: string) => void>();

const Part = memo(function Part({ part }: { part: TurnPart }): ReactNode {
  rendered(`part ${part.key}`);
  return `[${part.kind === "text" ? part.text : part.kind}]`;
});

const Turn = memo(function Turn({ item }: { item: ConversationTurn; load: (turnId: string) => void }): ReactNode {
  rendered(item.turn.turnId);
  return item.parts.map((part) => <Part key={part.key} part={part} />);
});

function Chat({ terminalId }: { terminalId: string }): ReactNode {
  const { turns, loadEvents } = useConversation({ terminalId });
  const { questions } = useOpenQuestions({ terminalId });
  return [
    ...turns.map((it) => <Turn key={it.turn.turnId} item={it} load={loadEvents} />),
    ...questions.map((it) => it.text),
  ];
}

async function mount(children: ReactNode) {
  const fake = fakeHistory();
  fake.data.turns = [turn(1), turn(2, TurnStatus.WAITING)];
  fake.data.questions = [{ questionId: "q1", terminalId: "a", text: "rm?" }];
  const wrapper = ({ children }: { children: ReactNode }) => (
    <StrictMode>
      <AgentHostProvider host={fake.host}>{children}</AgentHostProvider>
    </StrictMode>
  );
  const view = render(children, { wrapper });
  await act(() => fake.serve());
  await act(() => fake.bindings(...picture("c", agent("w", "a", { state: AgentState.WAITING }))));
  return { ...fake, view };
}

test("two views share their streams, and nothing is left running after they unmount", async () => {
  const { view, all, calls } = await mount([0, 1].map((key) => <Chat key={key} terminalId="a" />));
  expect(view.container.textContent).toBe("[reply 1]rm?".repeat(2));
  expect([all("WatchTurn").length, all("WatchAllWorkspaces").length]).toEqual([1, 1]);
  view.unmount();
  await settle();
  expect([calls.filter(({ cancelled }) => !cancelled), vi.getTimerCount()]).toEqual([[], 0]);
});

test("an event renders only its own turn and part", async () => {
  const { events } = await mount(<Chat terminalId="a" />);
  await act(() => events("t2", event("text", "a"), event("toolStarted", { callId: "1" }), event("text", "b")));
  rendered.mockClear();
  await act(() => events("t2", event("toolFinished", { callId: "1" })));
  expect(new Set(rendered.mock.calls.flat())).toEqual(new Set(["t2", "part 1"]));
});

test("another terminal never shows the last one's turns or questions", async () => {
  const { view, watched, take } = await mount(<Chat terminalId="a" />);
  view.rerender(<Chat terminalId="b" />);
  expect(view.container.textContent).toBe("");
  await act(() => settle());
  expect([watched(), take("ListTurns").request.terminalId]).toEqual([[], "b"]);
});

test("a hidden page makes no routine calls, and catches up when it is shown", async () => {
  const { serve, calls } = await mount(<Chat terminalId="a" />);
  const hidden = vi.spyOn(document, "hidden", "get").mockReturnValue(true);
  const before = calls.length;
  await act(() => serve(10_000));
  expect(calls).toHaveLength(before);
  hidden.mockRestore();
  document.dispatchEvent(new Event("visibilitychange"));
  await settle();
  expect(
    calls
      .slice(before)
      .map(({ method }) => method.name)
      .sort(),
  ).toEqual(["ListQuestions", "ListTurns"]);
});
