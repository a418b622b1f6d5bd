import { outputFields } from '../../../jobs/command-output.ts';
import { guestLine } from '../../../toolkit/format.ts';
import { outputBlocks, shrinkOutput } from '../../../toolkit/output-view.ts';
import { defineView } from '../../../toolkit/view.ts';
import { provisionedFields } from './bring-up.ts';

const REACHABILITY = { dhcp_lease: 'it got a DHCP lease', not_checked: 'reachability was not checked' };

export const view = defineView(provisionedFields, {
  blocks(result) {
    const { addresses, cloud_init, unverified, reachability, made_by, user_data_iso } = result;
    const notes = [
      made_by && `already made by change ${made_by}, and not checked again`,
      cloud_init && `cloud-init: ${cloud_init}`,
      user_data_iso && `its user_data stays in ${user_data_iso}`,
      unverified && `unverified: ${unverified}`,
      reachability && REACHABILITY[reachability],
    ];
    const line = `${guestLine(result)}${addresses.length > 0 ? `, at ${addresses.join(', ')}` : ''}${notes.map((note) => (note ? `; ${note}` : '')).join('')}`;
    const { data: output } = outputFields.safeParse(result);
    return output ? outputBlocks(`${line}; run`, output) : [line];
  },
  shrink(result, room) {
    const { data: output } = outputFields.safeParse(result);
    return output ? shrinkOutput({ ...result, ...output }, room) : { kept: result };
  },
});
