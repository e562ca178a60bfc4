import { once } from "node:events";
import { createServer } from "node:http";
import { pathToFileURL } from "node:url";

import { Code, connect, errorReason } from "@agenthost/client";

import { banner, button, expect, icon, news, promptBox, region, row, screen, test } from "./support/fixtures.js";

test("a link signs in once, and no secret reaches a URL or the log", async ({ page, browser, host }) => {
  const urls: string[] = [];
  page.on("request", (request) => urls.push(request.url().replace(/#.*/, "")));
  const link = await host.link();
  await page.goto(link);
  await expect(page.getByText("No agents are running")).toBeVisible();
  await page.reload();
  await expect(page.getByText("No agents are running")).toBeVisible();

  const secrets = [link.split("#code=")[1] ?? "", await page.evaluate(() => localStorage.getItem("token") ?? "")];
  const visible = [...urls, page.url(), host.log].join();
  for (const secret of secrets) {
    expect(secret.length).toBeGreaterThanOrEqual(32);
    expect(visible).not.toContain(secret);
  }

  const second = await browser.newPage();
  await second.goto(link);
  await expect(second.getByRole("alert")).toHaveText("This link has been used or has expired.");
  await second.goto(await host.link());
  await expect(second.getByText("No agents are running")).toBeVisible();
  await second.close();
});

test("the file that is handed to the browser signs it in", async ({ page, host }) => {
  const { redirectFile } = await host.client.admin.openDashboard({});
  await page.goto(pathToFileURL(redirectFile).href);
  await expect(page.getByText("No agents are running")).toBeVisible();
});

test("the TCP listener serves the page too, and it takes the token file's text", async ({ page, host }) => {
  await page.goto(await host.listen());
  await page.getByText("I have a token").click();
  await page.getByLabel("Token").fill("a wrong token");
  await button(page, "Sign in").click();
  await expect(page.getByRole("alert")).toHaveText("That is not this host's token.");
  await page.getByLabel("Token").fill(host.token);
  await button(page, "Sign in").click();
  await expect(page.getByText("No agents are running")).toBeVisible();
});

test("a second tab, a bookmark and a tab that outlasts a stop are signed in, on the same port", async ({
  page,
  context,
  host,
}) => {
  const link = await host.link();
  const bookmark = new URL(link).origin;
  await page.goto(bookmark);
  await expect(page.getByText("agenthost dashboard")).toBeVisible();
  await expect(page.getByText("token file")).toBeHidden();
  const [second, third] = [await context.newPage(), await context.newPage()];
  await second.goto(link);
  await expect(page.getByText("No agents are running")).toBeVisible();
  await second.close();

  await host.stop();
  await expect(page.getByRole("alert")).toContainText("If the host was stopped, agenthost dashboard starts it.");
  await host.start();
  await host.report("w", "after", "claude", "Start");
  await expect(icon(page, { terminalId: "after" })).toBeVisible();
  await expect(banner(page)).toBeHidden();

  // No tab is open across this one, so only what the browser stores can sign in.
  await page.goto("about:blank");
  await host.stop();
  await host.start();
  await third.goto(bookmark);
  await expect(third.getByText("0 agents")).toBeVisible();
  expect(new URL(await host.link()).origin).toBe(bookmark);

  await page.goto(bookmark);
  await button(page, "Sign out").click();
  for (const tab of [page, third]) await expect(tab.getByText("To sign this browser in")).toBeVisible();
});

test("a browser whose sign-in the host has dropped is asked to sign in again", async ({ page, host }) => {
  const link = await host.link();
  await page.goto(link);
  await expect(page.getByText("No agents are running")).toBeVisible();
  await host.cli("dashboard", "--close");
  await expect(banner(page)).toBeVisible();
  await expect(() => host.cli("dashboard", "--no-open", "--port", new URL(link).port)).toPass();
  await expect(page.getByRole("alert")).toContainText("no longer accepts");
});

test("a copy of the binary alone opens the dashboard", async ({ page, host }) => {
  await host.stop();
  await host.startInstalled();
  const binding = await host.launch("demo");
  await page.goto(await host.link(binding));
  await expect(screen(page)).toContainText("echo replies");
});

for (const listener of ["dashboard", "--listen"]) {
  test(`what a tab sends or stores while its ${listener} port has no host opens no later host`, async ({
    page,
    host,
  }) => {
    const url = new URL(listener === "dashboard" ? await host.link() : await host.listen());
    await page.goto(url.href);
    if (listener === "--listen") {
      await page.getByText("I have a token").click();
      await page.getByLabel("Token").fill(host.token);
      await button(page, "Sign in").click();
    }
    await expect(page.getByText("No agents are running")).toBeVisible();
    await page.reload();
    await expect(page.getByText("No agents are running")).toBeVisible();
    await host.stop("SIGKILL");

    // It refuses each call as a new host would, so that the tab makes another token.
    const seen = new Set<string>();
    const standIn = createServer((request, response) => {
      const token = request.headers.authorization?.replace("Bearer ", "");
      if (token) seen.add(token);
      const headers = { "content-type": "application/grpc-web+proto", "grpc-status": seen.size < 2 ? "16" : "14" };
      response.writeHead(200, headers).end(token ? "" : "a challenge");
    });
    await once(standIn.listen(Number(url.port), "127.0.0.1"), "listening");
    await expect.poll(() => seen.size).toBe(2);
    const stored = await page.evaluate(() => Object.values<string>({ ...sessionStorage, ...localStorage }));
    standIn.close().closeAllConnections();
    await once(standIn, "close");

    await host.start(...(listener === "--listen" ? ["--listen", url.host, "--token-file", `${host.home}/token`] : []));
    for (const token of [...seen, ...stored]) {
      await expect(connect({ url: url.origin, token }).admin.getStatus({})).rejects.toMatchObject({
        code: Code.Unauthenticated,
      });
    }
    await host.report("w", "after", "claude", "Start");
    await expect(icon(page, { terminalId: "after" })).toBeVisible();
    await expect(banner(page)).toBeHidden();
  });
}

test("errors keep their code and reason over gRPC-Web", async ({ host }) => {
  const url = await host.listen();
  const failure = (token: string) =>
    connect({ url, token })
      .terminals.readScreen({ terminalId: "none" })
      .catch((error: unknown) => error);
  expect(await failure("wrong")).toMatchObject({ code: Code.Unauthenticated });
  expect(errorReason(await failure(host.token))).toBe("TERMINAL_NOT_FOUND");
});

test("names, titles, questions and replies stay text", async ({ page, host }) => {
  const markup = (what: string) => `<img src=x><b class="made">${what}</b>`;
  const binding = await host.launch(markup("workspace"));
  await page.goto(await host.link(binding));
  await expect(page.getByRole("heading", { name: `echo in ${markup("workspace")}` })).toBeVisible();

  await promptBox(page).fill(markup("reply"));
  await page.keyboard.press("Enter");
  await expect(page.locator(".ah-markdown")).toContainText(markup("reply"));
  await expect(screen(page)).toContainText(markup("reply"));
  await host.prompt(binding, `echo:ask ${markup("question")}`);
  await expect(region(page, "Questions")).toContainText(markup("question"));
  await expect(page.locator(".made, img[src=x]")).toHaveCount(0);

  await row(page, await host.shell("w", `printf '\\033]2;%s\\007' '${markup("title")}'; exec cat`)).click();
  await expect(page.locator(".ah-terminal-bar")).toContainText(markup("title"));
  await expect(page.locator(".made, img[src=x]")).toHaveCount(0);

  await host.turn(await host.launch("other"), markup("news"));
  await page.getByRole("link", { name: "Inbox" }).click();
  await expect(
    news(page)
      .locator(".ah-markdown")
      .filter({ hasText: markup("news") }),
  ).toBeVisible();
  await expect(page.locator(".made, img[src=x]")).toHaveCount(0);
});

test("the page's policy blocks markup from strings and inline styles", async ({ page, host, faults }) => {
  await page.goto(await host.link());
  await expect(page.evaluate(() => document.body.insertAdjacentHTML("beforeend", "<b></b>"))).rejects.toThrow(
    "Trusted",
  );
  await page.evaluate(() => document.body.setAttribute("style", "display: none"));
  await expect(page.locator("body")).toBeVisible();
  await expect.poll(() => faults.length).toBe(2);
  faults.length = 0;
});
