/** What a task id says about its task. */
export interface Upid {
  node: string;
  /** Seconds since the epoch, by the node's clock. */
  started: number;
  type: string;
  /** This is usually a guest's id, and for a clone the source's. It may be empty. */
  id: string;
  user: string;
}

const UPID =
  /^UPID:([a-z0-9](?:[a-z0-9-]*[a-z0-9])?):[0-9a-f]{8}:[0-9a-f]{8,9}:([0-9a-f]{8}):([^:\s/]+):([^:\s/]*):([^:\s/]+):$/i;

export function parseUpid(text: string): Upid | undefined {
  const [, node, started = '', type = '', id = '', user = ''] =
    (!/[\ud800-\udfff]/u.test(text) && UPID.exec(text)) || [];
  return node ? { node, started: Number.parseInt(started, 16), type, id, user } : undefined;
}
