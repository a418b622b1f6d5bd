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
  title: 'Download an image',
  description:
    'Have a node download an ISO, cloud image or container template; returns image for pve_create_guest. Never overwrites.',
  privileges: PRIVILEGES,
  effects: ['write'],
  destructive: false,
  idempotent: true,
  confirms: false,
  parameters: {
    url: z.string().trim().optional().describe('http(s) URL'),
    appliance: identifier("Instead of url: a container template from Proxmox's index, e.g. debian-13"),
    storage: identifier('Default: a shared one if any'),
    node: identifier('Default: the freest'),
    filename: identifier("The extension sets the kind (the URL's)"),
    checksum: z.string().trim().optional().describe('Hex digest, e.g. SHA-256'),
  },
  redact: (args) => (isRecord(args) && typeof args.url === 'string' ? { ...args, url: publicUrl(args.url) } : args),
  operation: download,
  view: defineView(downloadFields, {
    blocks: ({ image, node, size, already }) => [
      `${image} on ${node}${size ? `, ${formatSize(size)}` : ''}${already ? ', already there' : ''}`,
    ],
  }),
});
