import { create, toBinary } from "@bufbuild/protobuf";
import { type Binding, type Code, WatchAllWorkspacesResponseSchema } from "@agenthost/client";
import type { Page } from "@playwright/test";

/** Has every call of these methods refused, as by a gateway that lacks them or for a token of a narrow scope. */
export async function refuse(page: Page, code: Code, ...methods: string[]): Promise<void> {
  const headers = { "content-type": "application/grpc-web+proto", "grpc-status": String(code), "grpc-message": "no" };
  await page.route(new RegExp(`/(${methods.join("|")})$`), (route) => route.fulfill({ headers }));
}

/** Has every list of turns come back empty, as from a gateway whose host `name` has them and does not answer. */
export async function leaveOutHost(page: Page, name: string): Promise<void> {
  const headers = { "content-type": "application/grpc-web+proto", "agenthost-missing-hosts": name };
  const trailer = Buffer.from("grpc-status: 0\r\n");
  const body = Buffer.concat([Buffer.from([0, 0, 0, 0, 0, 128, 0, 0, 0, trailer.length]), trailer]);
  await page.route(/\/ListTurns$/, (route) => route.fulfill({ headers, body }));
}

/** Has the page's watch show these bindings of one workspace, with the fields that only a gateway sets. */
export async function showBindings(page: Page, bindings: Binding[]): Promise<void> {
  const snapshot = { case: "snapshot", value: { workspaceId: bindings[0]?.workspaceId, bindings } } as const;
  const changes = [{ case: "reset", value: {} }, snapshot, { case: "synced", value: {} }] as const;
  const bytes = changes.flatMap((change) => {
    const message = toBinary(WatchAllWorkspacesResponseSchema, create(WatchAllWorkspacesResponseSchema, { change }));
    return [0, 0, 0, message.length >> 8, message.length & 255, ...message];
  });
  await page.addInitScript((bytes) => {
    Reflect.deleteProperty(window, "SharedWorker");
    const real = fetch;
    window.fetch = (url, init) => {
      if (typeof url !== "string" || !url.endsWith("/WatchAllWorkspaces")) return real(url, init);
      const body = new ReadableStream({ start: (stream) => stream.enqueue(Uint8Array.from(bytes)) });
      return Promise.resolve(new Response(body, { headers: { "content-type": "application/grpc-web+proto" } }));
    };
  }, bytes);
}
