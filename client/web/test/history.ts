import type { MessageInitShape } from "@bufbuild/protobuf";

import {
  type HostOptions,
  type ListQuestionsRequest,
  type ListTurnsRequest,
  type QuestionSchema,
  type TurnSchema,
  TurnStatus,
} from "../src/index.js";
import { type Call, fakeHost, settle } from "./fake.js";

type TurnInit = Exclude<MessageInitShape<typeof TurnSchema>, { $typeName: string }>;
type QuestionInit = Exclude<MessageInitShape<typeof QuestionSchema>, { $typeName: string }>;

/** The turn `t<n>`, created at second `n`. */
export function turn(n: number, status = TurnStatus.COMPLETED, more: TurnInit = {}): TurnInit {
  const createdAt = { seconds: BigInt(n) };
  const startedAt = status === TurnStatus.QUEUED ? undefined : createdAt;
  const reply = status === TurnStatus.COMPLETED ? `reply ${n}` : "";
  return { turnId: `t${n}`, prompt: `prompt ${n}`, status, createdAt, startedAt, reply, ...more };
}

export const turns = (from: number, to: number, status?: TurnStatus): TurnInit[] =>
  Array.from({ length: to - from + 1 }, (_, at) => turn(from + at, status));

export const event = (kind: string | undefined, value: unknown, cursor = "") => ({
  cursor,
  event: { case: kind, value },
});

/** A fake host that answers lists from `data`, when the test lets it. Streams are left to the test. */
export function fakeHistory(options?: HostOptions) {
  const fake = fakeHost(options);
  /** Oldest first. */
  const data = { turns: [] as TurnInit[], questions: [] as QuestionInit[] };
  const taken = new Set<Call>();
  const all = (method: string) => fake.calls.filter((call) => call.method.name === method);
  const open = (method: string) => all(method).filter((call) => !call.cancelled && !taken.has(call));

  /** The oldest unanswered call, which is then the test's to answer. */
  const take = (method: string, request: object = {}) => {
    const call = open(method).find((it) => Object.entries(request).every(([key, value]) => it.request[key] === value));
    if (!call) throw new Error(`No ${method} is open.`);
    if (call.method.methodKind === "unary") taken.add(call);
    return call;
  };
  const listTurns = ({ since, pageToken, pageSize }: ListTurnsRequest) => {
    const second = (it?: TurnInit) => it?.createdAt?.seconds ?? 0n;
    const isWanted = (it: TurnInit) =>
      second(it) >= (since?.seconds ?? 0n) && (!pageToken || second(it) < BigInt(pageToken));
    const rest = data.turns.filter(isWanted).reverse();
    const page = rest.slice(0, pageSize || 100);
    return { turns: page, nextPageToken: rest.length > page.length ? String(second(page.at(-1))) : "" };
  };
  /** Lets `ms` pass, answers every list, and lets the stores tell of it. */
  const serve = async (ms = 0) => {
    await settle(ms);
    while (open("ListTurns").length + open("ListQuestions").length > 0) {
      if (open("ListTurns").length > 0) {
        const call = take("ListTurns");
        await call.send(listTurns(call.request as ListTurnsRequest));
      } else {
        const call = take("ListQuestions");
        const { questionId } = call.request as ListQuestionsRequest;
        await call.send({ questions: data.questions.filter((it) => !questionId || it.questionId === questionId) });
      }
    }
    await settle(16);
  };
  const tell = async (call: Call, messages: object[]) => {
    await call.send(...messages);
    await serve();
  };
  return {
    ...fake,
    data,
    all,
    take,
    serve,
    watched: () => open("WatchTurn").map(({ request }) => request.turnId),
    bindings: (...messages: object[]) => tell(take("WatchAllWorkspaces"), messages),
    events: (turnId: string, ...messages: object[]) => tell(take("WatchTurn", { turnId }), messages),
  };
}
