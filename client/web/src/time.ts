import type { Timestamp } from "@bufbuild/protobuf/wkt";

/** For `sort`: earliest first. */
export function compareTimestamps(a: Timestamp | undefined, b: Timestamp | undefined): number {
  return Number((a?.seconds ?? 0n) - (b?.seconds ?? 0n)) || (a?.nanos ?? 0) - (b?.nanos ?? 0);
}
