// Compresses the build in dist into server/dashboard, from where the host includes it. With --check, it only compares.

import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync, gzipSync } from "node:zlib";

const built = join(import.meta.dirname, "dist");
const embedded = join(import.meta.dirname, "../../../server/dashboard");

const read = (path: string) => (existsSync(path) ? readFileSync(path) : undefined);
const committed = readdirSync(embedded).flatMap((name) => (name.endsWith(".gz") ? name.slice(0, -3) : []));

// By content, since two versions of zlib can compress the same bytes differently.
const outdated = [...new Set([...readdirSync(built), ...committed])].filter((name) => {
  const [fresh, old] = [read(join(built, name)), read(join(embedded, `${name}.gz`))];
  return !(fresh && old && fresh.equals(gunzipSync(old)));
});

if (!process.argv.includes("--check")) {
  for (const name of outdated) {
    const [fresh, target] = [read(join(built, name)), join(embedded, `${name}.gz`)];
    if (fresh) writeFileSync(target, gzipSync(fresh, { level: 9 }));
    else rmSync(target);
  }
} else if (outdated.length > 0) {
  console.error(`server/dashboard is not the build of this source: ${outdated.join(", ")}.`);
  console.error("Run client/web/build, and commit what it writes.");
  process.exitCode = 1;
}
