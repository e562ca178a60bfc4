// The browser's database, for what local storage cannot do: hold a key that no script can read, and let one tab win.

let opened: Promise<IDBDatabase> | undefined;

function settled<Result>(request: IDBRequest<Result>): Promise<Result> {
  return new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error ?? new Error("The browser's database failed."));
  });
}

/** Makes one request, in a transaction of its own. */
export async function inDatabase<Result>(
  name: "keys" | "notified",
  request: (store: IDBObjectStore) => IDBRequest<Result>,
): Promise<Result> {
  if (!opened) {
    const opening = indexedDB.open("agenthost", 1);
    opening.onupgradeneeded = () => ["keys", "notified"].forEach((store) => opening.result.createObjectStore(store));
    opened = settled(opening);
  }
  return settled(request((await opened).transaction(name, "readwrite").objectStore(name)));
}
