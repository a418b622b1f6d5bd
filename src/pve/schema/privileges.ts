import { isRecord } from '../../core/json.ts';

const MAX_DEPTH = 8;

function words(list: unknown): string[] {
  return [list].flat().filter((item) => typeof item === 'string');
}

/** One of Proxmox's access checks, which are nested lists such as `["perm", "/vms/{vmid}", ["VM.Audit"]]`. */
function checkInWords(check: unknown, depth = 0): string {
  if (!Array.isArray(check) || depth > MAX_DEPTH) return '';
  const [kind, ...rest] = check as unknown[];
  const [subject = ''] = words(rest[0]);
  switch (kind) {
    case 'and':
    case 'or': {
      const joined = rest.map((part) => checkInWords(part, depth + 1)).join(` ${kind} `);
      return depth > 0 && rest.length > 1 ? `(${joined})` : joined;
    }
    case 'perm': {
      const privileges = words(rest[1]);
      const quantifier = rest.includes('any') ? 'any of ' : 'all of ';
      return `${privileges.length > 1 ? quantifier : ''}${privileges.join(', ')} on ${subject}`;
    }
    case 'perm-modify':
      return `the right to change permissions on ${subject}`;
    case 'userid-group':
      return `${words(rest[0]).join(' or ')} on /access/groups or the user's group`;
    case 'userid-param':
      return subject === 'self' ? 'being that user' : `${subject} on the user's realm`;
    default:
      return words(check).join(' ');
  }
}

/** Who may call an endpoint, from its `permissions`. */
export function privilegesInWords(permissions: unknown): string {
  if (!isRecord(permissions)) return 'Only root@pam.';
  const { user, check, description } = permissions;
  const anyone = user === 'world' ? 'No login' : user === 'all' ? 'Any login' : '';
  const rule = checkInWords(check) || anyone;
  return [rule && `${rule}.`, ...words(description)].join(' ').replace(/\s+/g, ' ').trim() || 'Only root@pam.';
}
