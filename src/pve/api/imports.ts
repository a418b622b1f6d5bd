import * as z from 'zod';
import { type ApiRequest, path } from '../request.ts';
import { figure, lenient, maybe, text, textOr } from '../values.ts';
import type { Reader } from './reader.ts';

/** Whoever made an OVA chose these values, and Proxmox checks few of them. */
const importMetadata = z.object({
  'create-args': z.record(z.string(), textOr('')),
  /** A bare 1 asks for a new disk, as for `efidisk0`. */
  disks: maybe(z.record(z.string(), z.union([z.object({ volid: text, size: figure }), text]))),
  net: maybe(z.record(z.string(), z.object({ model: lenient(text), macaddr: lenient(text) }))),
  warnings: maybe(
    z.array(z.object({ type: textOr('unknown'), key: lenient(text), value: lenient(text), message: lenient(text) })),
  ),
});

export type ImportMetadata = z.infer<typeof importMetadata>;

/** Describes an OVA, an OVF or a guest on an ESXi storage. Proxmox takes the volume without its storage. */
export function getImportMetadata(api: Reader, node: string, volid: string): Promise<ImportMetadata> {
  const colon = volid.indexOf(':');
  return api.get(path`/nodes/${node}/storage/${volid.slice(0, colon)}/import-metadata`, importMetadata, {
    volume: volid.slice(colon + 1),
  });
}

/** `reference` needs a tag, and Proxmox adds `.tar` to `filename`. */
export function pullOciImageRequest(
  node: string,
  storage: string,
  params: { reference: string; filename: string },
): ApiRequest {
  return { method: 'POST', path: path`/nodes/${node}/storage/${storage}/oci-registry-pull`, params };
}
