import { describe, expect, test } from 'vitest';
import { startLab, VERSIONS } from '../../support/lab.ts';

const IMAGE = 'local:import/cloud.qcow2';

async function creating(options = {}) {
  const lab = await startLab(options);
  lab.sim.addVolume({ volid: IMAGE });
  let count = 0;
  /** Creates a VM, and gives what was sent. */
  const create = async (config: object, more = {}) => {
    await lab.ok('pve_create_guest', { type: 'vm', name: `vm-${++count}`, storage: 'local-lvm', config, ...more });
    return lab.writes(/\/qemu$/).at(-1)!.params;
  };
  return { ...lab, create };
}

describe.each(VERSIONS)('on Proxmox VE %i', (version) => {
  test('Windows 11 gets q35, UEFI with Secure Boot, a TPM 2.0 and 4G, also when it is provisioned', async () => {
    const { create, ok, sim } = await creating({ version });
    const sent = await create({ ostype: 'win11' });
    const { results } = await ok('pve_provision', { from: IMAGE, name: 'win', config: { ostype: 'win11' } });
    for (const vmid of [Number(sent.vmid), results[0].vmid]) {
      const { config } = sim.guest(vmid);
      expect(config).toMatchObject({
        machine: expect.stringContaining('q35'),
        bios: 'ovmf',
        efidisk0: expect.stringMatching(/efitype=4m,pre-enrolled-keys=1/),
        tpmstate0: expect.stringContaining('version=v2.0'),
      });
      expect([Number(config.memory), config.vga]).toEqual([4096, undefined]);
    }
  });
});

test("the caller's own firmware settings stand", async () => {
  const { create } = await creating();
  const plain = await create({ ostype: 'win11', bios: 'seabios', machine: 'pc', tpmstate0: '' }, { memory: '2G' });
  expect(plain).toMatchObject({ bios: 'seabios', machine: 'pc' });
  expect([Number(plain.memory), plain.efidisk0, plain.tpmstate0]).toEqual([2048, undefined, undefined]);
  expect(await create({ ostype: 'win11', efidisk0: 'pre-enrolled-keys=0', tpmstate0: 'ceph:1' })).toMatchObject({
    efidisk0: 'local-lvm:1,efitype=4m,pre-enrolled-keys=0',
    tpmstate0: 'ceph:1,version=v2.0',
  });
  const own = { efidisk0: 'ceph:1,efitype=2m', tpmstate0: 'ceph:1,version=v1.2' };
  expect(await create({ ostype: 'win11', ...own })).toMatchObject(own);
  expect(await create({ bios: 'ovmf', efidisk0: 'ceph:1' })).toMatchObject({ efidisk0: 'ceph:1' });
  expect(await create({ bios: 'ovmf', efidisk0: '' })).not.toHaveProperty('efidisk0');
});

test('UEFI gets an EFI disk beside the boot disk, without Secure Boot for an image that may be unsigned', async () => {
  const { create, ok } = await creating();
  const blank = await create({ bios: 'ovmf', scsi0: 'ceph:8' });
  expect([blank.efidisk0, blank.tpmstate0]).toEqual(['ceph:1,efitype=4m,pre-enrolled-keys=1', undefined]);
  expect((await create({ bios: 'ovmf' }, { image: IMAGE })).efidisk0).toBe(
    'local-lvm:1,efitype=4m,pre-enrolled-keys=0',
  );
  expect((await ok('pve_configure', { vmid: 120, set: { bios: 'ovmf' }, dry_run: true })).warnings).toEqual([
    expect.stringContaining('has no EFI disk'),
  ]);
});

test('Windows 10 keeps the BIOS, and Windows XP gets hardware that it has drivers for', async () => {
  const { create } = await creating();
  expect(Object.keys(await create({ ostype: 'win10' })).filter((key) => /bios|efi|tpm|machine/.test(key))).toEqual([]);
  const xp = await create({ ostype: 'wxp' });
  expect(xp).toMatchObject({ ide0: 'local-lvm:32,discard=on', net0: expect.stringMatching(/^rtl8139,/) });
  expect([xp.scsi0, xp.boot]).toEqual([undefined, 'order=ide0;net0']);
});
