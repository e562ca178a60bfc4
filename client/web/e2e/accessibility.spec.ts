import { expect, test, violations } from "./support/fixtures.js";
import { tour } from "./support/tour.js";

test("every state passes the accessibility rules, in light and dark", async ({ page, host, wire }) => {
  await tour(page, host, wire, async (state) => {
    await page.emulateMedia({ colorScheme: "dark" });
    // The theme changes nothing but colours.
    expect.soft(await violations(page, "color-contrast", "link-in-text-block"), `${state} in dark`).toEqual([]);
    await page.emulateMedia({ colorScheme: "light" });
    expect.soft(await violations(page), `${state} in light`).toEqual([]);
  });
});
