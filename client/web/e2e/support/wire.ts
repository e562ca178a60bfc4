import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";

/** A TCP relay between the browser and the test's host, which a test can cut. */
export class Wire {
  readonly #sockets = new Set<Socket>();
  readonly #server = createServer((near) => this.#relay(near));
  #port = 0;
  #cut = false;

  /** Returns `link` as it is reached through the relay. */
  async carry(link: string): Promise<string> {
    const url = new URL(link);
    this.#port = Number(url.port);
    await once(this.#server.listen(0, "127.0.0.1"), "listening");
    url.port = String((this.#server.address() as AddressInfo).port);
    return url.href;
  }

  /** Closes every connection, and refuses new ones until `mend`. */
  cut(): void {
    this.#cut = true;
    for (const socket of this.#sockets) socket.destroy();
  }

  /** The open connections carry nothing from now on, and neither end is told. New ones are refused until `mend`. */
  silence(): void {
    this.#cut = true;
    for (const socket of this.#sockets) socket.unpipe().resume();
  }

  mend(): void {
    this.#cut = false;
  }

  close(): void {
    this.cut();
    this.#server.close();
  }

  #relay(near: Socket): void {
    if (this.#cut) return void near.destroy();
    const far = connect(this.#port, "127.0.0.1");
    for (const [from, to] of [
      [near, far],
      [far, near],
    ] as const) {
      this.#sockets.add(from);
      from.setNoDelay().pipe(to);
      from.on("error", () => to.destroy());
      from.on("close", () => {
        this.#sockets.delete(from);
        to.destroy();
      });
    }
  }
}
