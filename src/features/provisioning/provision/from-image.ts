import type { Context } from '../../../cluster/context.ts';
import type { Inventory } from '../../../cluster/inventory.ts';
import { looksLikeOci } from '../../../cluster/storage/oci.ts';
import { Failure } from '../../../core/errors.ts';
import { REDACTED } from '../../../guard/redaction.ts';
import { findImage, isImportSource, planCreation } from '../create-guest/index.ts';
import { type ProvisionInput, settingsFor, tagsOf } from './input.ts';
import type { Origin } from './origin.ts';

export function isImageName(from: string): boolean {
  return /^[\w.-]+:.*\/|\.(qcow2|raw|vmdk|vmx|img|iso|ov[af]|tgz|tar(\.\w+)?)$/i.test(from) || looksLikeOci(from);
}

export async function imageOrigin(context: Context, inventory: Inventory, input: ProvisionInput): Promise<Origin> {
  const { volid, content } = await findImage(context, inventory, input.from);
  if (content === 'iso')
    throw new Failure(
      'invalid_input',
      `${volid} is an installer, which cannot be set up unattended. Give a template or cloud image, or use pve_create_guest.`,
    );
  if (isImportSource(volid))
    throw new Failure(
      'invalid_input',
      `${volid} is a whole VM with its own users and network settings, which provisioning cannot set. Import it with pve_create_guest. If it has cloud-init, make that VM a template with pve_configure, and provision from it.`,
    );
  const type = content === 'vztmpl' ? 'container' : 'vm';
  const { disk, storage, bridge, pool, devices } = input;
  return {
    type,
    async draft(context, { name, node, ip, acceptId }) {
      const config = { ...settingsFor(input, type, ip), tags: tagsOf(input).join(';') };
      const plan = await planCreation(
        {
          type,
          name,
          image: volid,
          node,
          isPlaced: true,
          hasUserData: Boolean(input.user_data),
          disk,
          storage,
          bridge,
          pool,
          devices,
          config,
        },
        context,
        acceptId,
      );
      const { work, vmid, steps } = plan;
      return {
        guest: { vmid, name, node, type, state: 'stopped' },
        recipe: { by: 'create', work },
        steps,
        config: Object.fromEntries(Object.entries(work.settings).map(([key, value]) => [key, value ?? REDACTED])),
        space: new Map([[plan.storage, plan.diskBytes]]),
      };
    },
  };
}
