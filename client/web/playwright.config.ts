import { execFileSync } from "node:child_process";

import { defineConfig } from "@playwright/test";

// The system's browser, so that nothing is downloaded.
const executablePath = process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();

export default defineConfig({
  testDir: "e2e",
  workers: 1,
  forbidOnly: true,
  reporter: "list",
  timeout: 300_000,
  expect: { timeout: 60_000 },
  use: { launchOptions: { executablePath }, viewport: { width: 1366, height: 768 }, screenshot: "only-on-failure" },
  projects: [
    { name: "host", testMatch: "*.spec.ts" },
    { name: "bench", testMatch: "bench.ts" },
    { name: "screenshots", testMatch: "screenshots.ts" },
  ],
});
