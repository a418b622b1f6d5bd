import { formatHost, type Host } from '../../core/hosts.ts';
import { type HttpProxy, NO_PROXY, proxyFor, type Route, readRoute } from '../../core/settings/route.ts';
import { environmentSource } from '../../core/settings/source.ts';
import type { StoredCluster } from './config-file.ts';
import type { Setup } from './context.ts';
import type { Edits } from './toml-edit.ts';

interface SecretFile {
  what: string;
  path: string;
  content: string;
}

/** PVE_PROXY and PVE_HEADERS come first, then the cluster's entry, then the machine's proxy. */
export function chooseRoute({ env, dialogue }: Setup, host: Host, stored?: StoredCluster): Route | undefined {
  const variables = environmentSource(env);
  return readRoute(stored ? variables.over(stored.source) : variables, env, [host], true, (text) =>
    dialogue.warn(text),
  );
}

function urlOf({ host, secure, login }: HttpProxy): string {
  const credentials = login ? `${encodeURIComponent(login.user)}:${encodeURIComponent(login.password)}@` : '';
  return `${secure ? 'https' : 'http'}://${credentials}${formatHost(host)}`;
}

/** A client starts the server without this shell's variables, so the entry must hold what setup took from them. */
export function routeToStore(
  { env, file }: Setup,
  host: Host,
  route: Route | undefined,
  name: string,
): { edits: Edits; secrets: SecretFile[] } {
  const variables = environmentSource(env);
  const edits: Record<string, string | undefined> = {};
  const secrets: SecretFile[] = [];
  const keepInFile = (key: string, what: string, content: string): void => {
    const path = file.secretFile(name, key);
    Object.assign(edits, { [key]: undefined, [`${key}_file`]: path });
    if (!file.holdsSecret(path, content)) secrets.push({ what, path, content });
  };
  const [given, proxy] = [variables.secret('proxy'), proxyFor(host, route)];
  if (given && NO_PROXY.test(given)) Object.assign(edits, { proxy: 'off', proxy_file: undefined });
  else if (proxy && (given || proxy.bypass)) {
    if (proxy.login) keepInFile('proxy', "The proxy's address and login go", urlOf(proxy));
    else Object.assign(edits, { proxy: urlOf(proxy), proxy_file: undefined });
  }
  if (variables.secret('headers')) keepInFile('headers', "The gateway's headers go", JSON.stringify(route?.headers));
  return { edits, secrets };
}
