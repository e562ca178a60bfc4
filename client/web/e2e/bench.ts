// The dashboard's speed with 1,000 agents, and with a conversation of 10,000 events. It prints figures and sets no limit.

import { cpus, loadavg } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";

import { AgentState } from "@agenthost/client";

import { expect, icon, promptBox, region, test, workspaces } from "./support/fixtures.js";

const AGENTS = 1000;
const AGENTS_PER_WORKSPACE = 20;
const CHANGES_PER_SECOND = 200;
const SECONDS = 20;
/** Every tenth change goes to one of the rows at the top of the list, which are on the screen. */
const TIMED_EVERY = 10;
const TIMED_ROWS = 8;

const CYCLE = [
  { event: "Start", state: "working" },
  { event: "PermissionRequest", state: "waiting" },
  { event: "Start", state: "working" },
  { event: "Stop", state: "idle" },
] as const;

interface Recording {
  paints: { terminalId: string; state: string; at: number }[];
  frameGaps: number[];
  keyDelays: number[];
}

/** Runs in the page. A task posted from an animation frame runs once that frame is painted. */
function record(timedRows: number): Recording {
  const recording: Recording = { paints: [], frameGaps: [], keyDelays: [] };
  const afterPaint = (then: () => void) =>
    requestAnimationFrame(() => {
      const channel = new MessageChannel();
      channel.port1.onmessage = then;
      channel.port2.postMessage(null);
    });
  for (const row of [...document.querySelectorAll<HTMLElement>(".row")].slice(0, timedRows)) {
    new MutationObserver(() => {
      const change = { terminalId: row.parentElement?.dataset.terminal ?? "", state: row.querySelector("svg")?.dataset.state ?? "" };
      afterPaint(() => recording.paints.push({ ...change, at: Date.now() }));
    }).observe(row, { subtree: true, attributeFilter: ["data-state"] });
  }
  addEventListener("keydown", ({ timeStamp }) =>
    afterPaint(() => recording.keyDelays.push(performance.now() - timeStamp)),
  );
  let previous = performance.now();
  requestAnimationFrame(function frame() {
    recording.frameGaps.push(performance.now() - previous);
    previous = performance.now();
    requestAnimationFrame(frame);
  });
  return recording;
}

function summary(values: number[]): string {
  const sorted = values.toSorted((a, b) => a - b);
  const at = (share: number) => `${sorted[Math.ceil(share * sorted.length) - 1]?.toFixed(0)} ms`;
  return `median ${at(0.5)}, p95 ${at(0.95)}, p99 ${at(0.99)}, worst ${at(1)} (${values.length} samples)`;
}

test("change to paint", async ({ page, host }) => {
  const report = (agent: number, event: string) => {
    const workspaceId = `/work/project-${Math.floor(agent / AGENTS_PER_WORKSPACE)}`;
    return host.report(workspaceId, `t${agent}`, "codex", event, "Run the test suite?");
  };
  for (let agent = 0; agent < AGENTS; agent++) await report(agent, "Attached");
  const typist = await host.launch("typing");
  await page.goto(await host.link(typist));
  await expect(workspaces(page).locator(".row")).toHaveCount(AGENTS + 1);
  await promptBox(page).focus();
  const recorder = await page.evaluateHandle(record, TIMED_ROWS);
  const loadBefore = loadavg()[0]?.toFixed(1);

  const steps = Array<number>(AGENTS).fill(0);
  const sent: Recording["paints"] = [];
  const latest: Promise<void>[] = [];
  const calls: Promise<unknown>[] = [];
  const began = performance.now();
  for (let change = 0; change < CHANGES_PER_SECOND * SECONDS; change++) {
    const early = began + (change * 1000) / CHANGES_PER_SECOND - performance.now();
    if (early > 0) await sleep(early);
    const timed = change % TIMED_EVERY === 0;
    const agent = timed ? (change / TIMED_EVERY) % TIMED_ROWS : TIMED_ROWS + ((change * 389) % (AGENTS - TIMED_ROWS));
    const step = steps[agent] ?? 0;
    steps[agent] = step + 1;
    const { event, state } = CYCLE[step % CYCLE.length] ?? CYCLE[0];
    if (timed) sent.push({ terminalId: `t${agent}`, state, at: Date.now() });
    // One agent's events stay in order.
    latest[agent] = (latest[agent] ?? Promise.resolve()).then(() => report(agent, event));
    calls.push(latest[agent]);
    if (change % 40 === 7) calls.push(page.keyboard.press("x"));
  }
  await Promise.all(calls);
  const rate = (CHANGES_PER_SECOND * SECONDS * 1000) / (performance.now() - began);

  for (const [terminalId, { state }] of new Map(sent.map((change) => [change.terminalId, change]))) {
    await expect(icon(page, { terminalId })).toHaveAttribute("data-state", state);
  }
  await page.evaluate(() => new Promise((painted) => requestAnimationFrame(() => setTimeout(painted))));
  const { paints, frameGaps, keyDelays } = await recorder.jsonValue();

  // On a starved machine a row's next change can overtake one. That one lasts until the paint of the next.
  const unpainted = Map.groupBy(sent, ({ terminalId }) => terminalId);
  const delays = paints.flatMap((paint) => {
    const changes = unpainted.get(paint.terminalId) ?? [];
    const shown = changes.findIndex(({ state, at }) => state === paint.state && at <= paint.at);
    return changes.splice(0, shown + 1).map(({ at }) => paint.at - at);
  });
  console.log(`${AGENTS} agents, ${rate.toFixed(0)} changes a second for ${SECONDS} s
change to paint  ${summary(delays)}; ${sent.length - delays.length} more had no paint of their own
key to paint     ${summary(keyDelays)}
between frames   ${summary(frameGaps)}
${cpus().length} cores of ${cpus()[0]?.model}; load ${loadBefore} before, ${loadavg()[0]?.toFixed(1)} after`);
});

test("a long conversation", async ({ page, host }) => {
  const EVENTS = 10_000;
  const LIVE_EVENTS = 200;
  const binding = await host.launch("long");
  await host.prompt(binding, "echo:wait");
  await expect.poll(async () => (await host.bindings("long"))[0]?.state).toBe(AgentState.WORKING);
  const step = (n: number) => [
    { type: "text", text: `Step ${n} looks at **the tests** of \`module_${n}\`:\n\n- one thing\n- another` },
    { type: "tool_started", id: `c${n}`, tool: "Bash", input: { command: `cargo test module_${n}` } },
    { type: "tool_finished", id: `c${n}`, failed: false },
  ];
  const steps = Math.ceil(EVENTS / 3);
  for (let first = 0; first < steps; first += 20) {
    await host.note(binding, Array.from({ length: 20 }, (_, at) => step(first + at)).flat());
  }
  await host.note(binding, [{ type: "text", text: "The last of them." }]);

  await page.goto(await host.link());
  await expect(icon(page, binding)).toBeVisible();
  // Each text is timed to the end of the first frame that has it.
  const painted = await page.evaluateHandle(() => {
    const times: Record<string, number> = {};
    new MutationObserver(() => {
      const last = [...document.querySelectorAll(".ah-parts > .ah-markdown p")].at(-1)?.textContent ?? "";
      requestAnimationFrame(() => setTimeout(() => (times[last] ??= Date.now())));
    }).observe(document.body, { childList: true, characterData: true, subtree: true });
    return times;
  });
  const opened = await icon(page, binding).evaluate((svg) => (svg.closest("a")?.click(), Date.now()));
  await expect.poll(async () => (await painted.jsonValue())["The last of them."]).toBeDefined();
  await expect(region(page, "Conversation")).toContainText(/Show earlier steps \(6,\d{3}\)/);
  await promptBox(page).focus();
  const recorder = await page.evaluateHandle(record, 0);

  const sent = new Map<string, number>();
  for (let n = 0; n < LIVE_EVENTS; n++) {
    sent.set(`Live ${n}`, Date.now());
    await host.note(binding, [...step(steps + 20 + n).slice(1), { type: "text", text: `Live ${n}` }]);
    if (n % 4 === 0) await page.keyboard.press("x");
    await sleep(50);
  }
  await expect.poll(async () => (await painted.jsonValue())[`Live ${LIVE_EVENTS - 1}`]).toBeDefined();
  const [times, { frameGaps, keyDelays }] = [await painted.jsonValue(), await recorder.jsonValue()];
  const delays = [...sent].flatMap(([text, at]) => (times[text] ? times[text] - at : []));
  console.log(`A running turn of ${EVENTS} events, and then ${LIVE_EVENTS} more steps
click to its end ${(times["The last of them."] ?? 0) - opened} ms
event to paint   ${summary(delays)}; ${sent.size - delays.length} more had no paint of their own
key to paint     ${summary(keyDelays)}
between frames   ${summary(frameGaps)}
load ${loadavg()[0]?.toFixed(1)}`);
});
