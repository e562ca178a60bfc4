import type { Interceptor } from "@connectrpc/connect";

/** Sends the token file's trimmed text with every call. */
export function bearer(token: string): Interceptor {
  const trimmed = token.trim();
  // The platform's own error for a bad header would quote the token.
  if (!/^[\x20-\x7e]*$/.test(trimmed)) throw new TypeError("The token must be one line of ASCII text.");
  return (next) => (request) => {
    request.header.set("authorization", `Bearer ${trimmed}`);
    return next(request);
  };
}
