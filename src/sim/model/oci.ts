import type { GuestConfig } from './guest.ts';
import { nicsOf, printNic } from './network.ts';

/** The parts of an OCI image's config that Proxmox carries into a container's. */
export interface OciImage {
  env?: string[];
  /** Its entry point and command, as one line. */
  command?: string;
}

/** What a registry serves unless `cluster.urls` has the reference, as in `docker://docker.io/library/nginx:1.27`. */
export const PLAIN_APPLICATION: OciImage = {
  env: ['PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin', 'LANG=C.UTF-8'],
  command: '/docker-entrypoint.sh serve',
};

/** The image's values overwrite those of the request. */
export function withOciConfig(given: GuestConfig, { env, command }: OciImage): GuestConfig {
  const config: GuestConfig = { ...given, ...(env && { env: env.join('\0') }) };
  if (!command || command.split(' ')[0] === '/sbin/init') return config;
  for (const nic of nicsOf('lxc', config))
    config[nic.key] = printNic('lxc', { ...nic, options: { 'host-managed': '1', ...nic.options } }, nic.mac ?? '');
  return { ...config, entrypoint: command, cmode: 'console' };
}
