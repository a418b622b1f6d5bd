import type { Context } from '../../../../cluster/context.ts';
import { askNodes } from '../../../../cluster/gaps.ts';
import { label } from '../../../../cluster/guest.ts';
import { type ListedGuest, readNodeGuests } from '../../../../cluster/inventory.ts';
import { SLOW_READ_MS } from '../../../../cluster/node-watch.ts';
import { Failure } from '../../../../core/errors.ts';
import { joinFirst } from '../../../../core/text.ts';
import { compareVersions, parseDebianVersion } from '../../../../pve/debian-version.ts';
import type { Check } from '../checks/check.ts';
import { type Evidence, onGuests } from '../checks/finding.ts';
import { readPackages } from './packages.ts';

/** A VM reports QEMU's own version, so a newer build of the same one cannot be seen. */
async function findOld(context: Context, node: string, vms: ListedGuest[], packaged: string): Promise<Evidence[]> {
  const installed = parseDebianVersion(packaged).upstream.replace(/[~+].*/, '');
  const listed = await readNodeGuests(context, { node, type: 'vm' }, { exactStates: true, withinMs: SLOW_READ_MS });
  const running = vms
    .filter(({ vmid }) => listed.get(vmid)?.status === 'running')
    .map((guest) => ({ guest, version: listed.get(guest.vmid)?.['running-qemu'] }));
  const silent = running.flatMap(({ guest, version }) => (version ? [] : label(guest)));
  if (silent.length > 0) context.warn(`${joinFirst(silent)} did not report a version of QEMU.`);
  return running
    .filter(({ version }) => version && compareVersions(version, installed) < 0)
    .map(({ guest, version }) => ({ guest, seen: `it runs QEMU ${version}, and ${node} has ${installed}` }));
}

export const qemu: Check = {
  name: 'qemu',
  async run(context, target) {
    const packages = await readPackages(context, target);
    const signs = await askNodes(context, target.live, "the VMs' QEMU", async (node) => {
      const vms = target.live.guests.filter((guest) => guest.node === node && guest.type === 'vm' && !guest.template);
      if (vms.length === 0) return [];
      const core = packages.get(node)?.core;
      if (core instanceof Failure) throw core;
      const packaged = core?.installed.get('pve-qemu-kvm');
      if (!packaged) throw new Failure('failed', 'pve-qemu-kvm is not listed as installed.');
      return findOld(context, node, vms, packaged);
    });
    return onGuests([...signs.values()].flat(), () => ({
      severity: 'info',
      problem: 'still on an older QEMU than the installed one',
      advice:
        'A live migration with pve_migrate, or a reboot with pve_power, starts the new one. A restart from inside the guest does not.',
    }));
  },
};
