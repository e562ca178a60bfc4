import { create } from "@bufbuild/protobuf";
import { expect, test } from "vitest";

import { agentNames, workspaceNames } from "../dashboard/src/state/names.js";
import { BindingSchema } from "../src/index.js";

test.each([
  [
    ["/a/shop/web", "/a/blog/web", "/a/api"],
    ["shop/web", "blog/web", "api"],
  ],
  [
    ["/x/shop/web", "/y/shop/web"],
    ["x/shop/web", "y/shop/web"],
  ],
  [
    ["/web", "web", "/a/web"],
    ["/web", "web", "a/web"],
  ],
  [
    ["/a/web", "/a/web/", "/"],
    ["web", "/a/web/", "/"],
  ],
])("the workspaces %j are called %j", (ids, names) => {
  expect(ids.map((id) => workspaceNames(ids).get(id))).toEqual(names);
});

test.each([
  [{ name: "reviewer" }, ["claude", "reviewer"]],
  [{ branch: "fix" }, ["claude", "claude · fix"]],
  [{ model: "opus" }, ["claude", "claude · opus"]],
  [{ reuseKey: "dashboard-1" }, ["claude · #aaaa", "claude · #bbbb"]],
  [{ terminalId: "2-aaaa" }, ["claude · 1-aaaa", "claude · 2-aaaa"]],
])("an agent and its twin with %j are called %j", (difference, names) => {
  const twins = [{ terminalId: "1-aaaa" }, { terminalId: "2-bbbb", ...difference }];
  expect([...agentNames(twins.map((it) => create(BindingSchema, { agentId: "claude", ...it }))).values()]).toEqual(
    names,
  );
});
