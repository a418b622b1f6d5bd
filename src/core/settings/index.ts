import type { Uploads } from '../local-file.ts';
import { narrow, type Policy } from '../policy.ts';
import { type CallerSettings, readCallers } from './callers.ts';
import { CONNECTION_KEYS, type Connection, readConnection } from './connection.ts';
import { type ConfigFile, readConfigFile } from './file.ts';
import { type HttpSettings, readHttp } from './http.ts';
import { type Ignored, readIgnore } from './ignore.ts';
import { checkSpelling } from './misspelt.ts';
import { platformStateDir } from './paths.ts';
import { readNarrowing, readPolicy } from './policy.ts';
import { type ResultForm, readResultForm } from './results.ts';
import { type Environment, environmentSource, SettingsError, type Source } from './source.ts';
import { readSsh, SSH_KEYS, type SshSettings, type SshStandIn } from './ssh.ts';

export { type CallerSettings, LOCAL_CALLER, TOKEN_CALLER } from './callers.ts';
export type { Connection, Credentials, Trust } from './connection.ts';
export { configPath } from './paths.ts';
export type { ResultForm } from './results.ts';
export { type Environment, SettingsError } from './source.ts';
export type { SshSettings, SshStandIn } from './ssh.ts';

/** The cluster that `PVE_HOST` adds. */
export const DEFAULT_CLUSTER = 'default';

export interface ClusterSettings {
  name: string;
  connection: Connection;
  policy: Policy;
  /** The findings that `pve_diagnose` only counts. */
  ignore: Ignored[];
  /** Absent unless node SSH is enabled. */
  ssh?: SshSettings;
}

export interface Settings {
  /** There is at least one cluster. */
  clusters: ClusterSettings[];
  callers: CallerSettings[];
  http: HttpSettings;
  results: ResultForm;
  stateDir: string;
  uploads?: Uploads;
  /** Warnings to show the administrator at start-up. */
  warnings: string[];
}

function readCluster(
  name: string,
  source: Source,
  policy: Policy,
  env: Environment,
  warnings: string[],
): ClusterSettings {
  const connection = readConnection(source, env, warnings);
  if (connection.trust.kind === 'none') {
    warnings.push(
      `${source.name('verify_ssl')} is false, which lets anyone on the network path take the login. Prefer ${source.name('fingerprint')}.`,
    );
  }
  return { name, connection, policy, ignore: readIgnore(source), ssh: policy.allowSsh ? readSsh(source) : undefined };
}

function readClusters(env: Environment, file: ConfigFile, warnings: string[]): ClusterSettings[] {
  const environment = environmentSource(env);
  const limits = readNarrowing(environment);
  const listed = [...file.clusters].map(([name, source]) => {
    const own = readPolicy(source);
    // Clients share the file, so one that has nobody to ask can only say so in its own environment.
    if (limits.confirm === 'repeat' && !source.has('confirm')) own.confirm = 'repeat';
    const cluster = readCluster(name, source, narrow(own, limits), env, warnings);
    return { ...cluster, ignore: [...cluster.ignore, ...readIgnore(environment)] };
  });
  if (environment.has('host')) {
    if (listed.some(({ name }) => name.toLowerCase() === DEFAULT_CLUSTER))
      throw new SettingsError(`PVE_HOST adds the cluster named default, and ${file.path} has one too. Rename it there`);
    return [readCluster(DEFAULT_CLUSTER, environment, readPolicy(environment), env, warnings), ...listed];
  }
  if (listed.length === 0) {
    throw new SettingsError(
      `PVE_HOST is not set, and ${file.path} names no cluster. Run pve-mcp setup, or try the simulator with --demo`,
    );
  }
  const stray = [...CONNECTION_KEYS, ...SSH_KEYS].filter((key) => environment.has(key));
  if (stray.length > 0)
    warnings.push(`without PVE_HOST, no cluster takes ${stray.map((key) => environment.name(key)).join(', ')}.`);
  return listed;
}

/** Reads the environment and the config file. Throws a `SettingsError` that names any invalid setting. */
export function readSettings(env: Environment): Settings {
  const warnings = checkSpelling(env);
  const environment = environmentSource(env);
  const file = readConfigFile(env);
  warnings.push(...file.warnings);
  const clusters = readClusters(env, file, warnings);
  const top = environment.over(file.top);
  const folder = top.path('upload_dir');
  return {
    clusters,
    callers: readCallers(
      file.callers,
      clusters.map(({ name }) => name),
    ),
    http: readHttp(top),
    results: readResultForm(top) ?? 'both',
    stateDir: top.path('state_dir') ?? platformStateDir(env),
    uploads: folder === undefined ? undefined : { folder },
    warnings,
  };
}

/** The same settings, except that wherever SSH is on, `standIn` answers and `ssh` is never started. */
export function withSshStandIn(settings: Settings, standIn: SshStandIn): Settings {
  const clusters = settings.clusters.map((cluster) => ({
    ...cluster,
    ssh: cluster.ssh && { ...cluster.ssh, standIn },
  }));
  return { ...settings, clusters };
}
