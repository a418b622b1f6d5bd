export const METHODS = ['GET', 'POST', 'PUT', 'DELETE'] as const;

export type Method = (typeof METHODS)[number];

export type Params = Readonly<Record<string, string | number | boolean | readonly string[] | undefined>>;

/** A file to send without holding it in memory. It is opened only once the request has a connection. */
export interface UploadFile {
  size: number;
  open(): AsyncIterable<Uint8Array>;
  /** Told how many bytes have left. Throwing ends the transfer. */
  onSent?(bytes: number): void;
  /** Throws if the name is taken. It runs just before the form is closed, so the upload overwrites nothing. */
  requireNew?(): Promise<void>;
}

export interface ApiRequest {
  method: Method;
  /** The percent-encoded path below `/api2/json`. */
  path: string;
  params?: Params;
  /** Asks for the reply's whole body, since Proxmox puts a few facts beside `data`. */
  envelope?: boolean;
  /** Makes a container's `env` an edit of the variables that it has, which only the guard can read. */
  editsVariables?: { without: readonly string[] };
  /** Makes it an upload, under the name `params.filename`. */
  file?: UploadFile;
  /** Takes a reply that is a file, as it arrives. Returning early ends the transfer. */
  receive?: (bytes: AsyncIterable<Buffer>) => Promise<void>;
}

/** A template tag that percent-encodes each value, as in path`/nodes/${node}`. */
export function path(literals: TemplateStringsArray, ...values: (string | number)[]): string {
  return String.raw({ raw: literals }, ...values.map((value) => encodeURIComponent(value)));
}

export interface GuestAddress {
  vmid: number;
  node: string;
  type: 'vm' | 'container';
}

export const API_KIND = { vm: 'qemu', container: 'lxc' } as const;

export function guestPath({ node, type, vmid }: GuestAddress, rest = ''): string {
  return path`/nodes/${node}/${API_KIND[type]}/${vmid}` + rest;
}

/** Builds a guest's HA resource id, such as `vm:120`. */
export function haId({ type, vmid }: GuestAddress): string {
  return `${type === 'vm' ? 'vm' : 'ct'}:${vmid}`;
}

/** The parameters as Proxmox wants them: nothing undefined, booleans as 1 and 0. */
export function wireParams(params: Params = {}): Record<string, string | number | readonly string[]> {
  return Object.fromEntries(
    Object.entries(params).flatMap(([key, value]) =>
      value === undefined ? [] : [[key, typeof value === 'boolean' ? Number(value) : value]],
    ),
  );
}
