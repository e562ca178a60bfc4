import { Lexer, type MarkedToken, type Token } from "marked";
import { createElement, Fragment, memo, type ReactNode } from "react";

/** Longer text is shown as it is, since some shapes of Markdown take a parser quadratic time. */
const MAX_CHARACTERS = 100_000;
const SAFE_LINK = /^(https?:\/\/|mailto:)/i;
const ENTITIES: Partial<Record<string, string>> = { amp: "&", lt: "<", gt: ">", quot: '"', nbsp: "\u00a0" };

interface Props {
  text: string;
  /** Hide nothing, as in a plan that a person approves: links, their definitions and tables keep their source. */
  whole?: boolean;
}

/** Markdown as React elements. HTML stays text, no image is fetched, and links lead only to the web or to mail. */
export const Markdown = memo(function Markdown({ text, whole = false }: Props): ReactNode {
  return <div className="ah-markdown">{tryToDraw(text, whole) ?? <p className="ah-prose">{text}</p>}</div>;
});

function tryToDraw(text: string, whole: boolean): ReactNode {
  try {
    return text.length > MAX_CHARACTERS ? undefined : draw(new Lexer({ gfm: true, breaks: true }).lex(text), whole);
  } catch {
    // Quotes nested thousands deep overflow the stack.
    return undefined;
  }
}

function draw(tokens: Token[], whole: boolean): ReactNode {
  return tokens.map((token, at) => <Fragment key={at}>{drawOne(token as MarkedToken, whole)}</Fragment>);
}

function drawOne(token: MarkedToken, whole: boolean): ReactNode {
  if (whole && (token.type === "link" || token.type === "image")) return token.raw;
  if (whole && (token.type === "table" || token.type === "def")) return <pre>{token.raw.trimEnd()}</pre>;
  switch (token.type) {
    case "space":
    case "def":
      return null;
    case "text":
      if (token.tokens) return draw(token.tokens, whole);
      return token.text.replace(/&(\w+);/g, (entity, name: string) => ENTITIES[name] ?? entity);
    case "escape":
      return token.text;
    case "paragraph":
      return <p>{draw(token.tokens, whole)}</p>;
    case "heading":
      // Not a heading of the page, whose outline a reply should not alter.
      return <p className={`ah-heading ah-depth-${token.depth}`}>{draw(token.tokens, whole)}</p>;
    case "strong":
    case "em":
    case "del":
    case "blockquote":
      return createElement(token.type, null, draw(token.tokens, whole));
    case "br":
    case "hr":
      return createElement(token.type);
    case "codespan":
      return <code>{token.text}</code>;
    case "code":
      return <pre>{whole && token.lang?.includes(" ") ? token.raw : token.text}</pre>;
    case "checkbox":
      return token.checked ? "☑ " : "☐ ";
    case "list": {
      const items = token.items.map((item, at) => <li key={at}>{draw(item.tokens, whole)}</li>);
      return token.ordered ? <ol start={Number(token.start)}>{items}</ol> : <ul>{items}</ul>;
    }
    case "link":
    case "image":
      if (!SAFE_LINK.test(token.href)) return token.raw;
      return (
        <a href={token.href} title={token.href} target="_blank" rel="noopener noreferrer">
          {token.type === "link" ? draw(token.tokens, whole) : token.text || token.href}
        </a>
      );
    case "table": {
      const row = (cells: typeof token.header, tag: "th" | "td", key?: number) => (
        <tr key={key}>
          {cells.map(({ tokens, align }, at) =>
            createElement(tag, { key: at, style: { textAlign: align ?? undefined } }, draw(tokens, whole)),
          )}
        </tr>
      );
      return (
        <table>
          <thead>{row(token.header, "th")}</thead>
          <tbody>{token.rows.map((cells, at) => row(cells, "td", at))}</tbody>
        </table>
      );
    }
    default:
      return <span className="ah-prose">{token.raw}</span>;
  }
}
