import { button, expect, icon, region, row, test, workspaces } from "./support/fixtures.js";
import { run } from "./support/host.js";

test("an agent launched by grpcurl appears, and its icon follows it until it is killed", async ({ page, host }) => {
  await page.goto(await host.link());
  await expect(page.getByText("No agents are running")).toBeVisible();

  const request = JSON.stringify({ workspace_id: "demo", agent_id: "echo", keep_shell: true, timeout: "60s" });
  const method = "agenthost.v1.AgentService/GetOrCreate";
  await run("grpcurl", ["-plaintext", "-d", request, `unix://${host.socket}`, method]);
  const binding = await host.launch("demo");
  await expect(workspaces(page).getByRole("listitem")).toHaveCount(1);
  await expect(icon(page, binding)).toHaveAccessibleName("echo, idle");

  await row(page, binding).click();
  await host.prompt(binding, "echo:wait");
  await expect(icon(page, binding)).toHaveAccessibleName("echo, working");
  await button(page, "Interrupt").click();
  await expect(icon(page, binding)).toHaveAccessibleName("echo, idle");
  await host.prompt(binding, "echo:ask");
  await expect(icon(page, binding)).toHaveAccessibleName("echo, waiting");
  await button(page, "Approve").click();
  await expect(icon(page, binding)).toHaveAccessibleName("echo, idle");
  await host.prompt(binding, "echo:fail Out of credit");
  await expect(icon(page, binding)).toHaveAccessibleName("echo, failed");
  await expect(region(page, "Conversation")).toContainText("Out of credit");
  await button(page, "Explain").click();
  await expect(region(page, "Evidence")).toContainText("PermissionRequest");
  await button(page, "Done").click();

  expect(binding.pid).toBeGreaterThan(1);
  process.kill(binding.pid, "SIGKILL");
  await expect(icon(page, binding)).toHaveAccessibleName("terminal");
  await expect(page.getByText("The agent has ended", { exact: true })).toBeVisible();
});

