import { buildIso } from './iso.ts';
import { publicKeysOf, settingsToAdd, type Wishes } from './merge.ts';
import { networkConfigOf, type Resolver } from './network.ts';
import type { UserData } from './parse.ts';
import { hashPassword } from './password.ts';

/** JSON is YAML too, and has no value whose type depends on the reader. */
const asYaml = (value: unknown): string => `${JSON.stringify(value, null, 2)}\n`;

/**
 * At a boot without its data, cloud-init can fall back to DHCP and run first boot again. So this keeps a copy where it
 * looks for local data. The copy is in the instance's folder, so that `cloud-init clean` removes it.
 */
function keepSeed(instanceId: string, metaData: string, networkConfig: string): string {
  return `#cloud-boothook
#!/bin/sh
set -e
cd /var/lib/cloud/instances/${instanceId}
[ ! -s seed/meta-data ] || exit 0
umask 077
mkdir -p seed ../../seed
cp user-data.txt seed/user-data
cp vendor-data.txt seed/vendor-data
cat >seed/network-config <<'END'
${networkConfig}END
cat >seed/meta-data <<'END'
${metaData}END
rmdir ../../seed/nocloud 2>/dev/null || rm -f ../../seed/nocloud
ln -s "$PWD/seed" ../../seed/nocloud
`;
}

/** Builds the disc that cloud-init's NoCloud datasource reads. */
export function buildCidata(data: UserData, wishes: Wishes, instanceId: string, dns: Resolver | undefined): Buffer {
  const password = wishes.password && hashPassword(wishes.password);
  const added = settingsToAdd({ ...wishes, password }, data.config?.values ?? {});
  // Cloud-init adds these keys to any that the user data has.
  const metaData = asYaml({
    'instance-id': instanceId,
    'local-hostname': wishes.name,
    'public-keys': publicKeysOf(wishes.config),
  });
  const networkConfig = asYaml(networkConfigOf(wishes.config, dns));
  const hook = keepSeed(instanceId, metaData, networkConfig);
  // Nothing can be added to a script, but cloud-init lays user data over the vendor's.
  const parts = [
    { type: 'text/cloud-boothook', content: hook },
    { type: 'text/cloud-config', content: `#cloud-config\n${asYaml(added)}` },
  ];
  return buildIso('cidata', {
    'user-data': data.config?.with(added) ?? data.text,
    'meta-data': metaData,
    'network-config': networkConfig,
    'vendor-data': data.config ? hook : `#cloud-config-archive\n${asYaml(parts)}`,
  });
}
