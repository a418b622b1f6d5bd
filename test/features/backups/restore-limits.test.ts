// @module-tag slow
import { describe, expect, test } from 'vitest';
import { type Lab, startLab, tokenEnv, VERSIONS } from '../../support/lab.ts';

const RAW = 'lxc.idmap: u 0 100000 1000\nlxc.mount.entry: /dev/dri dev/dri none bind,optional,create=dir';

function backedUp({ sim }: Lab, kind: 'qemu' | 'lxc', config: Record<string, string | undefined>, vmid = 300) {
  sim.addGuest({ vmid, name: `guest-${vmid}`, node: 'oak', kind, config });
  sim.addBackup({ vmid, storage: 'nas', daysAgo: 1 });
}

function asRoot({ sim, connect }: Lab) {
  const { username, password } = sim.admin;
  return connect({
    env: { PVE_TOKEN_ID: undefined, PVE_TOKEN_SECRET: undefined, PVE_USERNAME: username, PVE_PASSWORD: password },
  });
}

test('a token is told that raw lxc keys are dropped before the container is overwritten, and root keeps them', async () => {
  const lab = await startLab();
  const kept = { dev0: '/dev/ttyUSB0', features: 'keyctl=1', hookscript: 'local:snippets/hook.sh' };
  backedUp(lab, 'lxc', { lxc: RAW, ...kept });
  const args = { vmid: 300, overwrite: true };
  const root = await asRoot(lab);
  expect((await root.call('pve_restore', args)).text).not.toContain('DROP');
  expect((await root.confirmed('pve_restore', args)).data.status).toBe('done');
  expect(lab.sim.guest(300).config.lxc).toBe(RAW);

  const dropped = "DROP the backup's raw settings lxc.idmap, lxc.mount.entry";
  expect((await lab.call('pve_restore', { vmid: 300, dry_run: true })).text).toContain(dropped);
  expect((await lab.call('pve_restore', args)).text).toContain(dropped);
  expect((await lab.confirmed('pve_restore', args)).data.status).toBe('done');
  expect(lab.sim.guest(300).config).toMatchObject(kept);
  expect(lab.sim.guest(300).config.lxc).toBeUndefined();
});

describe.each(VERSIONS)('on Proxmox VE %i', (version) => {
  test('a restore or clone of a VM with devices is refused in the plan, unless the login may use them', async () => {
    const lab = await startLab({ version });
    const roles = ['PVEVMAdmin', 'PVEDatastoreAdmin', 'PVESDNUser', 'PVEAuditor'];
    const weak = await lab.connect({ env: tokenEnv(lab.sim, { '/': roles }) });
    const cases: [Record<string, string>, RegExp][] = [
      [{ hostpci0: '0000:01:00,pcie=1' }, /hostpci0.*only root@pam/],
      [{ usb0: 'host=1a86:7523' }, /usb0.*only root@pam/],
      [{ hostpci0: 'mapping=gpu' }, /Mapping.Use on \/mapping\/pci\/gpu/],
      [{ usb1: 'mapping=stick' }, /Mapping.Use on \/mapping\/usb\/stick/],
      [{ virtiofs0: 'media,cache=always' }, /Mapping.Use on \/mapping\/dir\/media/],
      [{ rng0: 'source=/dev/hwrng' }, /Mapping.Use on \/mapping\/hwrng/],
    ];
    for (const [index, [config, why]] of cases.entries()) {
      backedUp(lab, 'qemu', config, 300 + index);
      for (const tool of ['pve_restore', 'pve_clone'])
        expect(await weak.error(tool, { vmid: 300 + index })).toMatch(why);
    }
    expect(lab.writes()).toEqual([]);

    const unchecked = { usb0: 'spice', serial0: '/dev/ttyS0', args: '-no-hpet', rng0: '/dev/urandom' };
    backedUp(lab, 'qemu', unchecked, 320);
    for (const tool of ['pve_restore', 'pve_clone']) {
      expect(lab.sim.guest((await weak.ok(tool, { vmid: 320 })).vmid).config).toMatchObject(unchecked);
      expect((await lab.ok(tool, { vmid: 302 })).status).toBe('done');
    }
  });

  test('a privileged backup replaces an unprivileged container only with the privilege for that', async () => {
    const lab = await startLab({ version });
    backedUp(lab, 'lxc', { unprivileged: undefined });
    lab.sim.guest(300).config.unprivileged = 1;
    const weak = await lab.connect({
      env: tokenEnv(lab.sim, { '/': ['PVEVMUser', 'PVEDatastoreUser', 'PVESDNUser'] }),
    });
    expect(await weak.error('pve_restore', { vmid: 300, overwrite: true })).toContain(
      version === 9 ? 'lacks Sys.Modify on /' : 'lacks VM.Allocate on /vms/300',
    );
  });
});

test('the lock of a hibernated VM or a mounted container refuses the plan, which names the way out', async () => {
  const lab = await startLab();
  lab.sim.addGuest({ vmid: 300, name: 'asleep', node: 'oak', config: { lock: 'suspended' } });
  lab.sim.addGuest({ vmid: 301, name: 'open', node: 'oak', kind: 'lxc', config: { lock: 'mounted' } });
  for (const [tool, args] of Object.entries({
    pve_backup: { storage: 'nas' },
    pve_snapshot: { action: 'create', name: 'now' },
    pve_clone: {},
    pve_migrate: { target: 'elm' },
  })) {
    expect(await lab.error(tool, { vmid: 300, ...args, dry_run: true })).toMatch(/hibernated.*pve_power/);
    expect(await lab.error(tool, { vmid: 301, ...args, dry_run: true })).toContain('pct unmount');
  }
});
