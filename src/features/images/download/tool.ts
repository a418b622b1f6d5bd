import * as z from 'zod';
import { isRecord } from '../../../core/json.ts';
import { formatSize } from '../../../core/units.ts';
import { defineChange } from '../../../toolkit/define-change.ts';
import { identifier } from '../../../toolkit/parameters.ts';
import { defineView } from '../../../toolkit/view.ts';
import { download, downloadFields } from './download.ts';
import { PRIVILEGES } from './privileges.ts';
import { publicUrl } from './source.ts';

export const downloadTool = defineChange({
  name: 'pve_download',
  title: 'Download an ISO, cloud image or template',
  description:
    'Have a node download an ISO, cloud image, OVA, container template or OCI image, to use in pve_create_guest. To see what is already stored use pve_list. Give `url`, `appliance` or `oci`. `checksum` goes only with `url`. Compressed ISOs are unpacked; cloud images must be uncompressed. It never overwrites: an existing file is a conflict unless it is that `appliance` or `oci` version, or matches `checksum`. A failure leaves no file. There is no undo.',
  returns: '`image` is the volume id, and `size` is bytes.',
  privileges: PRIVILEGES,
  effects: ['write'],
  consequences: ['fetches'],
  confirms: false,
  parameters: {
    url: z.string().trim().optional().describe('HTTP or HTTPS address.'),
    appliance: identifier("Name or prefix in Proxmox's template index, such as debian-13."),
    oci: z.string().trim().optional().describe('Public image, such as nginx:1.27. Needs Proxmox VE 9.1.'),
    storage: identifier('Default: a shared storage if any.'),
    node: identifier('Default: the one with most free memory.'),
    filename: identifier("Its extension (.iso, .qcow2, .tar.zst…) sets the kind. Default: the URL's."),
    checksum: z.string().trim().optional().describe('Hex digest, MD5 to SHA-512.'),
  },
  redact(args) {
    if (!isRecord(args)) return args;
    const { url, oci } = args;
    return {
      ...args,
      ...(typeof url === 'string' && { url: publicUrl(url) }),
      ...(typeof oci === 'string' && { oci: oci.replace(/^.*@(?!sha\d+:)/s, '') }),
    };
  },
  operation: download,
  view: defineView(downloadFields, {
    blocks: ({ image, node, size, already }) => [
      `${image} on ${node}${size ? `, ${formatSize(size)}` : ''}${already ? ', already there' : ''}`,
    ],
  }),
});
