import { EFFECTS, type Effect } from '../core/policy.ts';
import { segmentsOf } from '../pve/canonical.ts';
import type { ApiRequest } from '../pve/request.ts';
import { isSsh, type SshRequest } from '../pve/ssh-request.ts';
import { CLUSTER_RULES, NEW_UPLOAD } from './cluster-rules.ts';
import { GUEST_RULES } from './guest-rules.ts';
import { Judgement } from './judgement.ts';
import { Parameters } from './parameters.ts';
import type { Rule } from './rule.ts';
import { judgeSsh } from './ssh-rules.ts';

const UNRECOGNISED: Rule = [
  'do something that this server does not recognise',
  '.*',
  EFFECTS,
  (judgement) => judgement.reach([]),
];

let compiled: [RegExp, Rule][] | undefined;

function compile(rule: Rule): [RegExp, Rule] {
  const source = rule[1].replace(/\{([a-z]*)\}/g, (_, name: string) => (name ? `(?<${name}>[^/]+)` : '[^/]+'));
  return [new RegExp(`^(?:${source})$`, 's'), rule];
}

/** Works out what a request can do from its method, path and parameters, whichever tool sends it. */
export function judge(request: ApiRequest | SshRequest): Judgement {
  if (isSsh(request)) return judgeSsh(request);
  const { method, path, params } = request;
  const line = `${method} /${segmentsOf(path).join('/')}`;
  compiled ??= [...GUEST_RULES, ...CLUSTER_RULES].map(compile);
  const rules = request.file?.requireNew ? [compile(NEW_UPLOAD), ...compiled] : compiled;
  const [pattern, [words, , effects, refine]] =
    rules.find(([candidate]) => candidate.test(line)) ?? compile(UNRECOGNISED);
  const judgement = new Judgement(words, line, new Parameters(params), pattern.exec(line)?.groups ?? {});
  for (const effect of effects) judgement.effects.add(effect);

  const { node = '', kind, vmid } = judgement.at;
  if (vmid) {
    judgement.address = { vmid: Number(vmid), node, type: kind === 'lxc' ? 'container' : 'vm' };
    judgement.reach([vmid, ...judgement.params.list('vmid')]);
  }
  refine?.(judgement);
  if (judgement.params.mayBeOn('skiplock')) judgement.add(['admin'], 'ignores locks');
  if (judgement.anyGuest) judgement.notes.push('can reach ALL guests');
  return judgement;
}

export function classify(request: ApiRequest): { effects: readonly Effect[]; rule: string } {
  const { effects, rule } = judge(request);
  return { effects: EFFECTS.filter((effect) => effects.has(effect)), rule };
}
