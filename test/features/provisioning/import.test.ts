import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { checkGuestName } from '../../../src/cluster/guests/names.ts';
import { Failure } from '../../../src/core/errors.ts';
import { interpret } from '../../../src/features/provisioning/create-guest/import-source.ts';
import { addEsxiGuest, type ForeignGuest } from '../../../src/sim/model/foreign-guest.ts';
import { parseOvf } from '../../../src/sim/model/ovf.ts';
import { scratchFolder, startLab, tokenEnv, VERSIONS } from '../../support/lab.ts';
import { ovaOf, ovfOf } from '../../support/ova.ts';

const GIB = 2 ** 30;
const OVA = 'local:import/shop.ova';
const CREATE = /\/qemu$/;
const WINDOWS_2019 = 121;

/** The default estate, with an OVA on oak and a file storage to unpack it on. */
async function withOva(
  ovf: Parameters<typeof ovfOf>[0] = {},
  changes: Partial<ForeignGuest> = {},
  options: Parameters<typeof startLab>[0] = {},
) {
  const lab = await startLab(options);
  const foreign = { ...parseOvf(ovfOf({ name: 'Web Shop', ...ovf })), ...changes };
  lab.sim.addVolume({ volid: OVA, size: 2 * GIB, foreign });
  const files = lab.sim.addStorage({ id: 'files', type: 'dir', content: ['images'] });
  for (const storage of lab.sim.storages.values())
    if (storage !== files && /^(dir|nfs)$/.test(storage.type))
      storage.content = storage.content.filter((content) => content !== 'images');
  const create = async (args = {}) => {
    const result = await lab.ok('pve_create_guest', { type: 'vm', image: 'shop.ova', ...args });
    return { ...result, said: String(result.warnings), config: lab.sim.guest(result.vmid).config };
  };
  const refusal = async (args = {}) => {
    const text = await lab.error('pve_create_guest', { type: 'vm', image: 'shop.ova', ...args });
    expect(lab.writes()).toEqual([]);
    return text;
  };
  return { ...lab, files, create, refusal };
}

describe('an OVA', () => {
  test.each(VERSIONS)('becomes a running VM with its own name and hardware, on %i', async (version) => {
    const { create, writes, files } = await withOva(
      { cores: 4, memory: 3072, mebibytes: [8192, 1024] },
      {},
      { version },
    );
    const { config, state, said } = await create({ start: true });
    expect(state).toBe('running');
    expect(config).toMatchObject({
      name: 'Web-Shop',
      cores: 4,
      memory: '3072',
      ostype: 'l26',
      scsihw: 'virtio-scsi-single',
      boot: 'order=scsi0;scsi1',
      scsi0: expect.stringMatching(/size=8G/),
      scsi1: expect.stringMatching(/size=1G/),
      net0: expect.stringMatching(/^vmxnet3=.*bridge=vmbr0/),
    });
    expect(Object.keys(config)).not.toContain('ide2');
    expect(writes(CREATE)[0].params['import-working-storage']).toBe('files');
    expect(said).toContain('unpacked on files');
    expect(said).not.toContain('cloud');
    expect(files.files).toEqual([]);
  });

  test("the caller's parameters win, and a disk on a file storage is qcow2", async () => {
    const { create } = await withOva({ mebibytes: [8192, 1024] });
    const args = { name: 'shop', cores: 1, memory: '1G', disk: '20G', storage: 'files', vlan: 30 };
    const { config } = await create({ ...args, config: { scsi1: 'local-lvm:0', net0: 'virtio' } });
    expect(config).toMatchObject({
      name: 'shop',
      cores: 1,
      memory: '1024',
      scsi0: expect.stringMatching(/^files:.*\.qcow2,.*size=20G/),
      scsi1: expect.stringMatching(/^local-lvm:.*size=1G/),
      net0: expect.stringMatching(/^virtio=.*tag=30/),
    });
  });

  test.each([
    ['Linux with UEFI', { efi: true }, {}, 'scsi0', /efitype=4m,pre-enrolled-keys=0/],
    ['Windows with UEFI', { efi: true, os: WINDOWS_2019 }, {}, 'sata0', /efitype=4m,pre-enrolled-keys=1/],
    ['Windows with a BIOS', { os: WINDOWS_2019 }, {}, 'sata0', undefined],
    [
      'Windows with VirtIO drivers',
      { os: WINDOWS_2019 },
      { config: { scsihw: 'virtio-scsi-single' } },
      'scsi0',
      undefined,
    ],
    ['Windows NT', { os: 18 }, {}, 'ide0', undefined],
    ['an unknown system', { os: 1, efi: true }, {}, 'sata0', /pre-enrolled-keys=0/],
    ['an unknown system that is Linux', { os: 1 }, { os: 'linux' }, 'scsi0', undefined],
    ['an unknown system that is Windows', { os: 1 }, { os: 'windows-server' }, 'sata0', undefined],
  ])('%s gets a disk and firmware that boot', async (_, ovf, args, disk, efi) => {
    const { create } = await withOva(ovf);
    const { config, said } = await create({ ...args, disk: '9G' });
    expect(config.boot).toBe(`order=${disk}`);
    expect(config[disk]).toContain('size=9G');
    expect([config.bios, config.efidisk0]).toEqual(efi ? ['ovmf', expect.stringMatching(efi)] : [undefined, undefined]);
    expect(said.includes('UEFI boot entries')).toBe(Boolean(efi));
  });

  test('an unsigned system on IDE gets no Secure Boot', async () => {
    const { create } = await withOva({ efi: true }, { disks: [{ key: 'ide1', file: 'a.vmdk' }] });
    expect((await create()).config).toMatchObject({ boot: 'order=ide1', efidisk0: expect.stringContaining('keys=0') });
  });

  test('Windows keeps all of more disks than SATA takes', async () => {
    const { create } = await withOva({ os: WINDOWS_2019, mebibytes: Array(7).fill(1024) });
    const { config, said } = await create();
    expect(config.boot).toBe('order=sata0;sata1;sata2;sata3;sata4;sata5;scsi0');
    expect(said).toContain('Windows sees scsi0 only if');
  });

  test('odd and dangerous metadata is left out, and each warning is passed on', async () => {
    const args = {
      name: '-..2024-',
      cores: '',
      memory: '4',
      hookscript: 'local:snippets/x',
      args: '-S',
      serial0: '/dev/ttyS0',
    };
    const nics = [{ model: 'vlance', macaddr: '01:00:5e:00:00:01,bridge=x' }, { model: 'e1000' }];
    const warnings = [{ type: 'brand-new', key: 'usb0' }];
    const { create } = await withOva({}, { args, nics, warnings, disks: [{ key: 'scsi', file: 'a b.vmdk' }] });
    const { config, said } = await create();
    expect(config).toMatchObject({ name: 'vm-2024', cores: 2, memory: '2048', boot: 'order=sata0' });
    expect(config.net0).toMatch(/^e1000=BC:24:11.*bridge=vmbr0/);
    expect(Object.keys(config).filter((key) => /hookscript|args|serial/.test(key))).toEqual([]);
    for (const words of ['hookscript', '"brand-new" "usb0"', 'net0, net1 are on one network'])
      expect(said).toContain(words);
  });

  const at = (key: string, file: string) => ({ key, file, size: GIB });
  test.each([
    [{}, { disk: '4G' }, /boot disk has 8.*cannot shrink/],
    [{}, { config: { scsi0: 'local-lvm:32' } }, /config\.scsi0 is where/],
    [{}, { config: { 'import-working-storage': 'local-lvm' } }, /give one of: files/],
    [{}, { type: 'container' }, /makes a vm/],
    [{ disks: [] }, {}, /no disk/],
    [{ disks: [at('scsi0', 'a.vmdk'), at('scsi0', 'b.vmdk')] }, {}, /several disks at "scsi0"/],
    [{ disks: [at('scsi0', 'a.vmdk,shared=1')] }, {}, /comma/],
    [{ disks: [at('scsi0', '../../images/120/vm-120-disk-0.raw')] }, {}, /not its own/],
  ])('%j with %j is refused before any write', async (changes, args, why) => {
    expect(await (await withOva({}, changes)).refusal(args)).toMatch(why);
  });

  test('needs a working storage with room', async () => {
    const { files, refusal } = await withOva();
    files.usedBytes = files.totalBytes - 3 * GIB;
    expect(await refusal({ storage: 'files' })).toMatch(/^conflict: .*files has 3.* free and needs 4/);
    files.content = ['iso'];
    expect(await refusal()).toMatch(/pvesm set \w+ --content [\w,]+,images/);
  });

  test('can be downloaded, is refused by pve_provision, and its import can be undone', async () => {
    const { ok, error, sim, confirmed } = await withOva();
    const { image } = await ok('pve_download', { url: 'https://vendor.example.test/Box%201.ova', node: 'oak' });
    expect(await error('pve_provision', { from: image, name: 'box' })).toMatch(/whole VM.*pve_create_guest/);
    const { vmid, change } = await ok('pve_create_guest', { type: 'vm', image });
    await confirmed('pve_undo', { change });
    expect(sim.guests.has(vmid)).toBe(false);
  });

  test('on disk is a running VM after two calls', async () => {
    const folder = scratchFolder();
    writeFileSync(join(folder, 'Mail Gateway.ova'), ovaOf(ovfOf({ name: 'Mail Gateway', cores: 3, efi: true })));
    const { ok, sim } = await withOva({}, {}, { env: { PVE_UPLOAD_DIR: folder } });
    const { image } = await ok('pve_upload', { file: 'Mail Gateway.ova' });
    const { vmid } = await ok('pve_create_guest', { type: 'vm', image, start: true });
    expect(sim.guest(vmid)).toMatchObject({
      state: 'running',
      config: { name: 'Mail-Gateway', cores: 3, bios: 'ovmf' },
    });
  });

  test('anything else still needs a name', async () => {
    expect(await (await withOva()).refusal({ image: undefined })).toMatch(/^invalid_input: .*name/);
  });
});

describe('an ESXi guest', () => {
  async function withEsxi() {
    const lab = await startLab({ estate: 'enterprise' });
    const esxi = lab.sim.storages.get('esxi')!;
    const source = esxi.files[0].foreign!;
    return { ...lab, esxi, source, args: { type: 'vm', image: 'File Server', node: 'oak' } };
  }

  test('is listed once, and imported by its name with its MAC address, which a second import does not get', async () => {
    const { ok, sim, args } = await withEsxi();
    const { items } = await ok('pve_list', { kind: 'images', storage: 'esxi' });
    expect(items.map(({ name }: { name: string }) => name)).toEqual(['File Server', 'wiki']);
    const first = await ok('pve_create_guest', args);
    expect(sim.guest(first.vmid).config).toMatchObject({
      name: 'File-Server',
      sockets: 2,
      cores: 2,
      boot: 'order=sata0;sata1',
      sata0: expect.stringContaining('size=90G'),
      sata1: expect.stringContaining('size=200G'),
      net0: expect.stringContaining('e1000e=00:50:56:00:00:01'),
      smbios1: expect.stringContaining('564d0001'),
    });
    expect(String(first.warnings)).toContain('tools.iso" is not imported');
    const second = await ok('pve_create_guest', { ...args, image: items[0].volid, name: 'twin', cores: 3 });
    const { config } = sim.guest(second.vmid);
    expect(JSON.stringify(config)).not.toMatch(/00:50:56|564d0001|sockets/);
    expect(String(second.warnings)).toContain('net0 gets a new MAC address');
  });

  test('has every disk in the text of its plan', async () => {
    const { call, esxi, args } = await withEsxi();
    const disks = [0, 1, 2, 3].map((index) => ({ key: `scsi${index}`, file: `Accounting Database_${index}.vmdk` }));
    addEsxiGuest(esxi, { name: 'Accounting Database', args: { ostype: 'win10' }, disks, nics: [] });
    const { text } = await call('pve_create_guest', { ...args, image: 'Accounting Database', dry_run: true });
    expect(text.match(/^- import sata\d: .*Database_\d\.vmdk/gm)).toHaveLength(4);
  });

  test('Linux keeps its paravirtual controller, and a name like our disks is no guest of ours', async () => {
    const { ok, sim, esxi, args } = await withEsxi();
    const disks = [{ key: 'scsi0', file: 'vm-777-app-000002.vmdk' }];
    addEsxiGuest(esxi, {
      name: 'vm-777-app',
      args: { memory: '1024', ostype: 'l26', scsihw: 'pvscsi' },
      disks,
      nics: [],
    });
    const { vmid, warnings } = await ok('pve_create_guest', { ...args, image: 'VM-777-App', bridge: 'vmbr0' });
    expect(sim.guest(vmid).config).toMatchObject({
      scsihw: 'pvscsi',
      cores: 1,
      net0: expect.stringMatching(/^e1000=/),
    });
    expect(String(warnings)).toContain('has snapshots');
  });

  test.each(['poweredOn', 'suspended'] as const)('that is %s is refused', async (power) => {
    const { error, source, writes, args } = await withEsxi();
    source.power = power;
    expect(await error('pve_create_guest', args)).toMatch(/^conflict: .*running or suspended/);
    expect(writes()).toEqual([]);
  });

  test('that starts after the plan is refused', async () => {
    const { error, sim, source, writes, args } = await withEsxi();
    sim.fault({ path: /import-metadata/, skip: 1, before: () => void (source.power = 'poweredOn') });
    expect(await error('pve_create_guest', args)).toMatch(/^conflict: .*running or suspended/);
    expect(writes()).toEqual([]);
  });

  test('that starts during the copy leaves the new VM stopped', async () => {
    const { error, sim, source, writes, args } = await withEsxi();
    sim.fault({ method: 'POST', path: CREATE, before: () => void (source.power = 'poweredOn') });
    expect(await error('pve_create_guest', { ...args, start: true })).toMatch(/started on ESXi while it was copied/);
    expect(writes()).toHaveLength(1);
  });

  test('on a host that does not answer is unknown, not absent', async () => {
    const { ok, error, sim, esxi, args } = await withEsxi();
    esxi.inactiveOn = [...sim.nodes.keys()];
    expect(String((await ok('pve_list', { kind: 'images' })).warnings)).toContain('images unknown in esxi');
    expect(await error('pve_create_guest', args)).toContain('ESXi host does not answer');
    expect(await error('pve_create_guest', { ...args, image: `esxi:${esxi.files[0].name}` })).toMatch(/^unreachable/);
  });

  test('needs Datastore.Allocate on its storage, which takes no downloads', async () => {
    const { sim, connect, error, writes, args } = await withEsxi();
    const user = await connect({ env: tokenEnv(sim, { '/': ['PVEVMAdmin', 'PVEDatastoreUser', 'PVESDNUser'] }) });
    expect(await user.error('pve_create_guest', args)).toMatch(/^forbidden: .*Datastore\.Allocate on \/storage\/esxi/);
    const download = { url: 'https://vendor.example.test/a.ova', storage: 'esxi' };
    expect(await error('pve_download', download)).toContain('one of: nas');
    expect(writes()).toEqual([]);
  });
});

test('any metadata gives a valid name and only harmless settings, or a refusal', () => {
  const key = fc.oneof(fc.string(), fc.constantFrom('name', 'cores', 'memory', 'args', 'serial0', 'smbios1', 'ide2'));
  const args = fc.dictionary(key, fc.string({ unit: 'grapheme', maxLength: 80 }));
  fc.assert(
    fc.property(args, fc.string(), (given, file) => {
      try {
        const source = interpret(OVA, { 'create-args': given, disks: { scsi0: { volid: `${OVA}/${file}` } } });
        checkGuestName(source.name ?? '');
        expect(Object.keys(source.settings).filter((name) => !/^(cores|memory)$/.test(name))).toEqual([]);
        expect(source.disks[0].volid).not.toContain(',');
      } catch (error) {
        expect(error instanceof Failure && /comma|not its own/.test(error.message), String(error)).toBe(true);
      }
    }),
  );
});
