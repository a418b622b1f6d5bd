import { CALLER_KEYS } from './callers.ts';
import { CONNECTION_KEYS } from './connection.ts';
import { HTTP_KEYS } from './http.ts';
import { POLICY_SETTINGS } from './policy.ts';
import { SSH_KEYS } from './ssh.ts';

export const KEYS: Record<'top' | 'clusters' | 'callers', readonly string[]> = {
  top: ['state_dir', 'results', 'upload_dir', ...HTTP_KEYS],
  clusters: [...CONNECTION_KEYS, ...POLICY_SETTINGS, ...SSH_KEYS, 'ignore'],
  callers: [...CALLER_KEYS, ...POLICY_SETTINGS],
};
