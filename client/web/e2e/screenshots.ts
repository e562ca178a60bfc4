// Pictures of each state of the dashboard, in test-results/screenshots, for a person to look at.

import { test } from "./support/fixtures.js";
import { tour } from "./support/tour.js";

for (const [width, height] of [[390, 760], [1366, 768], [1920, 1080]] as const) {
  test.describe(`at ${width} px`, () => {
    test.use({ viewport: { width, height }, hasTouch: width < 500, isMobile: width < 500 });

    test("every state", async ({ page, host, wire }) => {
      await tour(page, host, wire, async (state) => {
        for (const colorScheme of ["dark", "light"] as const) {
          await page.emulateMedia({ colorScheme });
          await page.screenshot({ path: `test-results/screenshots/${width}-${colorScheme}-${state}.png` });
        }
      });
    });
  });
}
