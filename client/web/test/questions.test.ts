import { expect, test } from "vitest";

import { AgentState, Code, type Question, type QuestionScope } from "../src/index.js";
import { agent, picture, settle, upserted } from "./fake.js";
import { fakeHistory } from "./history.js";

const APPROVE = { response: { case: "approve", value: {} } } as const;
const waiting = (workspaceId: string, terminalId: string) =>
  agent(workspaceId, terminalId, { state: AgentState.WAITING });
const question = (questionId: string, terminalId = "a") => ({ questionId, terminalId });

async function asking(scope: QuestionScope, ...questions: object[]) {
  const fake = fakeHistory();
  fake.data.questions = questions;
  const store = fake.host.openQuestions(scope);
  store.subscribe(() => undefined);
  await settle();
  await fake.bindings(...picture("c", waiting("w", "a"), waiting("w", "b"), waiting("v", "c")));
  return { ...fake, store, shown: () => store.state.questions.map(({ questionId }) => questionId) };
}

test.each<[QuestionScope, string[]]>([
  [{ terminalId: "b" }, ["q2"]],
  [{ workspaceId: "w" }, ["q1", "q2"]],
  ["all", ["q1", "q2", "q3"]],
  [{ terminalId: "" }, []],
  [{}, []],
])("%o has the questions %j", async (scope, expected) => {
  const { shown, store } = await asking(scope, question("q1"), question("q2", "b"), question("q3", "c"));
  expect([shown(), store.state.phase]).toEqual([expected, "live"]);
});

test("a second question appears, and the first stays the same object", async () => {
  const { data, store, serve, shown } = await asking({ terminalId: "a" }, question("q1"));
  const [first] = store.state.questions;
  data.questions.push(question("q2"));
  await serve(1000);
  expect(shown()).toEqual(["q1", "q2"]);
  expect(store.state.questions[0]).toBe(first);
});

test("questions go as soon as their agent stops waiting, and then the host is left alone", async () => {
  const { take, all, shown, serve } = await asking({ terminalId: "a" }, question("q1"));
  const before = all("ListQuestions").length;
  await take("WatchAllWorkspaces").send(upserted("c", agent("w", "a")));
  expect(shown()).toEqual([]);
  await serve(10_000);
  expect(all("ListQuestions")).toHaveLength(before);
});

test("an answer goes to the question that was shown, though another has replaced it", async () => {
  const { data, store, serve, take, shown } = await asking({ workspaceId: "w" }, question("q1", "b"));
  const seen = store.state.questions[0] as Question;
  data.questions = [question("q2", "b")];
  await serve(1000);
  const refused = expect(store.respond(seen, APPROVE)).rejects.toMatchObject({ code: Code.FailedPrecondition });
  const call = take("Respond");
  expect(call.request).toMatchObject({ terminalId: "b", questionId: "q1", response: { case: "approve" } });
  await call.fail(Code.FailedPrecondition);
  await refused;
  expect(shown()).toEqual(["q2"]);
});

test("an answered question goes at once, and a list from before does not bring it back", async () => {
  const { store, take, shown } = await asking({ terminalId: "a" }, question("q1"), question("q2"));
  await settle(1000);
  const early = take("ListQuestions");
  await Promise.all([store.respond(store.state.questions[0] as Question, APPROVE), take("Respond").send({})]);
  expect(shown()).toEqual(["q2"]);
  await early.send({ questions: [question("q1"), question("q2")] });
  expect(shown()).toEqual(["q2"]);
});

test("a cut question stays marked until it is fetched whole, which happens once", async () => {
  const { store, take, serve, data, all } = await asking({ terminalId: "a" });
  const cut = { ...question("q1"), text: "rm", truncated: true };
  const list = async () => {
    await settle(1000);
    await take("ListQuestions").send({ questions: [cut] });
  };
  await list();
  await take("ListQuestions", { questionId: "q1" }).fail(Code.Unavailable);
  expect(store.state).toMatchObject({ questions: [cut], error: { code: Code.Unavailable } });

  data.questions = [{ ...question("q1"), text: "rm -r all" }];
  for (let round = 0; round < 2; round++) await list().then(() => serve());
  expect(store.state).toMatchObject({ questions: [{ text: "rm -r all", truncated: false }], phase: "live" });
  expect(all("ListQuestions").filter(({ request }) => request.questionId)).toHaveLength(2);
});

test("an outage keeps the questions, and says that they are stale", async () => {
  const { store, take, serve, shown } = await asking({ terminalId: "a" }, question("q1"));
  await settle(1000);
  await take("ListQuestions").fail(Code.Unavailable);
  expect([store.state.phase, shown()]).toEqual(["stale", ["q1"]]);
  await serve(100);
  expect(store.state).toMatchObject({ phase: "live", error: undefined });
});
