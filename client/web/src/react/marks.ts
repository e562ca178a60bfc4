/** An agent's tile: one or two white letters on a colour. These are our own, and nobody's logo. */
export interface Mark {
  letters: string;
  color: string;
}

// Each has a contrast of at least 4.5 with white.
const COLORS = ["#9a4b1f", "#23695c", "#4452b8", "#55606e", "#a1336f", "#6b46a8", "#196a94", "#6f6410", "#3c6e2a"];

// In the order of COLORS. Three ids begin with "c" and two with "co", so their first letters would not do.
const KNOWN = new Map(
  Object.entries({
    claude: "Cl",
    codex: "Cx",
    gemini: "Ge",
    opencode: "Oc",
    pi: "Pi",
    copilot: "Cp",
    qwen: "Qw",
    droid: "Dr",
    echo: "Ec",
  }).map(([agentId, letters], index) => [agentId, { letters, index }]),
);

export function markOf(agentId: string): Mark {
  const known = KNOWN.get(agentId);
  const [first = "?", second = ""] = agentId.match(/[\p{L}\p{N}]/gu) ?? [];
  const index = known?.index ?? [...agentId].reduce((hash, letter) => (hash * 31 + letter.charCodeAt(0)) >>> 0, 0);
  return { letters: known?.letters ?? first.toUpperCase() + second, color: COLORS[index % COLORS.length] ?? "gray" };
}
