import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { macsOf } from '../../src/pve/guest-config.ts';
import { cidataIsos, KEY } from '../support/cidata.ts';
import { scratchFolder, startLab } from '../support/lab.ts';
import { throwawaySystem } from './cloud-init/system.ts';
import { installed, run } from './peers/programs.ts';

const OWN_KEY = `${KEY.slice(0, -4)}m other`;
const HOST_KEY = 'etc/ssh/ssh_host_ed25519_key.pub';

const CLOUD_CONFIG = `\ufeff
users:
  - name: guest
ssh_authorized_keys:
  - ${OWN_KEY}
write_files:
  - &file
    path: /etc/greeting
    permissions: '0640'
    content: "grüß dich\\n"
  - <<: *file
    path: /etc/copy
bootcmd:
  - echo boot >>/boots
runcmd:
  - stat -c %a /etc/copy >>/first-boots
`.replaceAll('\n', '\r\n');

/** The disc that a real call uploads. It stays on the storage, since the VM has no agent. */
async function provision(user_data: string) {
  const { ok, sim } = await startLab();
  await ok('pve_provision', {
    from: '9000',
    name: 'fresh',
    node: 'oak',
    user: 'ops',
    ssh_keys: [KEY],
    ip: '192.0.2.50/24',
    gateway: '192.0.2.1',
    config: { agent: 0, ciupgrade: 0, net1: 'virtio,bridge=vmbr0', ipconfig1: 'ip=198.51.100.5/24,ip6=2001:db8::5/64' },
    user_data,
  });
  return { disc: cidataIsos(sim)[0]?.bytes ?? expect.unreachable(), macs: macsOf(sim.guest(100).config) };
}

function expectSetUp(system: ReturnType<typeof throwawaySystem>, report: string) {
  expect(report).toMatch(/^status: done$/m);
  expect(report).toMatch(/^fresh$/m);
  expect(report).toMatch(/^eth0\S* +UP +192\.0\.2\.50\/24/m);
  expect(report).toMatch(/^eth1\S* +UP +198\.51\.100\.5\/24 2001:db8::5\/64/m);
  expect(report).toContain('default via 192.0.2.1 dev eth0');
  expect(system.read('home/ops/.ssh/authorized_keys')).toContain(KEY);
  expect(system.has('dhcp-requests')).toBe(false);
}

test('cloud-init sets a system up from the disc, and keeps all of it at a boot without the disc', async () => {
  const { disc, macs } = await provision(CLOUD_CONFIG);
  const system = throwawaySystem();
  const report = await system.boot(macs, disc);
  expectSetUp(system, report);
  expect(report).toContain('ops /home/ops/.ssh/authorized_keys');
  expect(system.read('home/ops/.ssh/authorized_keys')).toContain(OWN_KEY);
  expect(system.read('etc/passwd')).toMatch(/^guest:/m);
  expect(system.read('var/log/cloud-init.log').match(/.*(Invalid cloud-config|DEPRECATED).*/g)).toBeNull();
  const hostKey = system.read(HOST_KEY);

  // After an upgrade of Python, cloud-init drops its cache too.
  for (const python of [system.read('var/lib/cloud/data/python-version'), '2.7']) {
    system.write('var/lib/cloud/data/python-version', python);
    expectSetUp(system, await system.boot(macs));
    expect(system.read(HOST_KEY)).toBe(hostKey);
  }
  expect(system.read('etc/greeting')).toBe('grüß dich\n');
  expect(system.read('first-boots')).toBe('640\n');
  expect(system.read('boots')).toBe('boot\n'.repeat(3));
});

test('a script runs once beside the merged settings, and it is the kept copy that prevents a new first boot', async () => {
  const { disc, macs } = await provision('#!/bin/sh\r\necho ran >>/first-boots\r\n');
  const system = throwawaySystem();
  expectSetUp(system, await system.boot(macs, disc));
  const hostKey = system.read(HOST_KEY);
  expectSetUp(system, await system.boot(macs));
  expect([system.read('first-boots'), system.read(HOST_KEY)]).toEqual(['ran\n', hostKey]);

  system.remove('var/lib/cloud/seed');
  await system.boot(macs);
  expect(system.read(HOST_KEY)).not.toBe(hostKey);
});

test("cdrkit's readers accept the disc", async () => {
  const file = join(scratchFolder(), 'cidata.iso');
  writeFileSync(file, (await provision(CLOUD_CONFIG)).disc);
  const cdrkit = async (name: string, ...args: string[]) =>
    (await run(installed(`/usr/bin/${name}`, 'apt-get install genisoimage'), [...args, file])).output;
  expect(await cdrkit('isovfy')).toContain('No errors found');
  expect(await cdrkit('isoinfo', '-d', '-i')).toMatch(/Volume id: cidata[^]*Joliet with UCS level 3/);
  expect(await cdrkit('isoinfo', '-J', '-f', '-i')).toBe('/meta-data\n/network-config\n/user-data\n/vendor-data\n');
  expect(await cdrkit('isoinfo', '-J', '-x', '/user-data', '-i')).toContain('grüß dich');
});
