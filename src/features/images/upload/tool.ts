import * as z from 'zod';
import { formatSize } from '../../../core/units.ts';
import { defineChange } from '../../../toolkit/define-change.ts';
import { identifier } from '../../../toolkit/parameters.ts';
import { defineView } from '../../../toolkit/view.ts';
import { PRIVILEGES } from './privileges.ts';
import { upload, uploadFields } from './upload.ts';

export const uploadTool = defineChange({
  name: 'pve_upload',
  title: 'Upload a local ISO, disk image, OVA or template',
  description:
    "Upload an ISO, container template, disk image or OVA, to use as `image` in pve_create_guest. For a URL use pve_download. `file` must be in the folder PVE_UPLOAD_DIR on the MCP server's machine; over HTTP that is not the user's computer. It checks free space and verifies a checksum. It never overwrites: an existing `filename` is a conflict. There is no undo.",
  returns: '`image` is the volume id, with the name that was used. `size` is bytes.',
  privileges: PRIVILEGES,
  effects: ['write'],
  consequences: [],
  confirms: false,
  readsFiles: true,
  parameters: {
    file: z.string().trim().min(1).max(4096).describe('Path in that folder.'),
    storage: identifier('Default: one with room, shared if any.'),
    node: identifier('Default: the connected one.'),
    filename: z.string().trim().min(1).max(255).optional().describe("Name to store. Default: the file's, in ASCII."),
  },
  operation: upload,
  view: defineView(uploadFields, {
    blocks: ({ image, node, size, sha256, already }) => [
      `${image} on ${node}, ${formatSize(size)}${already ? ', already there' : ''}`,
      `SHA-256, verified by Proxmox: ${sha256}`,
    ],
  }),
});
