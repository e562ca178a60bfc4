import { renderToStaticMarkup } from "react-dom/server";
import { expect, test } from "vitest";

import { Markdown } from "../src/components/Markdown.js";

const html = (text: string, whole = false) => renderToStaticMarkup(<Markdown text={text} whole={whole} />);

test.each([
  "<script>alert(1)</script>",
  "a <img src=x onerror=alert(1)>",
  "[a](javascript:alert(1))",
  "[a](JaVaScRiPt&#58;alert(1))",
  "[a](data:text/html,x)",
  "[a](#code=1)",
  "![a](/track.png)",
])("%s makes no element that loads or runs anything", (text) => {
  expect(html(text)).not.toMatch(/<(a|img|script)\b/);
});

test("an image is a link, and a link opens elsewhere", () => {
  expect(html("![a](https://example.com/a.png)")).toMatch(/<a href="https:[^>]*rel="noopener noreferrer">a<\/a>/);
});

test.each([
  "[a](https://example.com/secret)",
  '[a]: https://example.com "secret"',
  '[a]: https://example.com\n[a]: https://example.com "secret"',
  "<!-- secret -->",
  "|a|\n|-|\n|b|secret|",
  "```secret\nx\n```",
  "![](x 'secret')",
])("a whole text shows the secret of %j", (text) => {
  expect(html(text, true).replace(/<[^>]*>/g, "")).toContain("secret");
});

test("text that is too long or too deep is shown as it is", () => {
  for (const text of ["**a** ".repeat(20_000), `${">".repeat(20_000)} **a**`]) expect(html(text)).toContain("**a**");
});
