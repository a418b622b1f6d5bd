import { joinFirst } from '../../../core/text.ts';
import { type Block, hint } from '../../../toolkit/blocks.ts';
import { defineView } from '../../../toolkit/view.ts';
import { accessFields } from './work.ts';

export const accessView = defineView(accessFields, {
  verbatim: ['secret'],
  blocks({ action, user, group, token, secret, expires, paths, steps, privileges, access_remains }): Block[] {
    const who = token ?? user ?? `group ${group}`;
    const idle = action === 'grant' ? `${who} already had this grant` : `${who} had no such entry of its own`;
    const outcome = steps.length > 0 ? `changed the access of ${who}` : `${idle}, so nothing was changed`;
    return [
      access_remains ? `${outcome}; it still has access by other entries` : outcome,
      ...steps.map((step) => `- ${step}`),
      ...(privileges ? [`privileges now on ${joinFirst(paths, 5)}: ${privileges.join(', ') || 'none'}`] : []),
      ...(expires ? [`expires: ${expires}`] : []),
      ...(secret
        ? [
            `token: ${token}`,
            `secret: ${secret}`,
            hint('Pass the secret on to the user now. It cannot be shown again.'),
          ]
        : []),
    ];
  },
  shrink: (result, room) => ({
    kept: { ...result, steps: result.steps.slice(0, room), paths: result.paths.slice(0, room) },
    note:
      room < Math.max(result.steps.length, result.paths.length)
        ? `only the first ${room} steps and paths fit. All were done.`
        : undefined,
  }),
});
