import { BinaryReader, BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
import { type Code, ConnectError } from "@connectrpc/connect";

const ERROR_INFO = "google.rpc.ErrorInfo";
const REASON_FIELD = 1;

/** The stable reason of an error from the host, such as `LAUNCH_TIMEOUT`. */
export function errorReason(error: unknown): string | undefined {
  for (const detail of ConnectError.from(error).details) {
    if (!("type" in detail) || detail.type !== ERROR_INFO) continue;
    const reader = new BinaryReader(detail.value);
    while (reader.pos < reader.len) {
      const [field, wireType] = reader.tag();
      if (field === REASON_FIELD) return reader.string();
      reader.skip(wireType, field);
    }
  }
  return undefined;
}

/** An error as the host would have sent it. */
export function errorWithReason(message: string, code: Code, reason: string): ConnectError {
  const error = new ConnectError(message, code);
  const value = new BinaryWriter().tag(REASON_FIELD, WireType.LengthDelimited).string(reason).finish();
  error.details.push({ type: ERROR_INFO, value });
  return error;
}
