import { Terminal } from "@xterm/xterm";

// xterm.js styles itself by <style> elements and style attributes, which the page's content security policy forbids.
// Both are rerouted through the CSS object model, which only script can reach, so the policy can stay strict.
// Its `documentOverride` option would be neater, but its scroll bar and its rows ignore that.

const createElement = document.createElement.bind(document);

/** Call it once, before any terminal opens. */
export function adaptTerminalsToPolicy(): void {
  HTMLSpanElement.prototype.setAttribute = function (name, value) {
    if (name === "style") this.style.cssText = value;
    else Element.prototype.setAttribute.call(this, name, value);
  };

  const { open } = Terminal.prototype as { open: (this: Terminal, parent: HTMLElement) => void };
  Terminal.prototype.open = function (parent) {
    const sheets: CSSStyleSheet[] = [];
    const value = (tag: string) => (tag === "style" ? styleStandIn(sheets) : createElement(tag));
    Object.defineProperty(document, "createElement", { value, configurable: true });
    try {
      open.call(this, parent);
    } finally {
      Reflect.deleteProperty(document, "createElement");
    }
    const dispose = () => {
      document.adoptedStyleSheets = document.adoptedStyleSheets.filter((sheet) => !sheets.includes(sheet));
    };
    this.loadAddon({ activate: () => undefined, dispose });
  };
}

function styleStandIn(sheets: CSSStyleSheet[]): HTMLElement {
  const sheet = new CSSStyleSheet();
  sheets.push(sheet);
  document.adoptedStyleSheets = [...document.adoptedStyleSheets, sheet];
  return Object.defineProperty(createElement("template"), "textContent", {
    set: (css: string) => sheet.replaceSync(css),
  });
}
