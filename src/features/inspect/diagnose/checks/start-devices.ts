import type { Context } from '../../../../cluster/context.ts';
import { NodeDevices } from '../../../../cluster/devices/node-devices.ts';
import { deviceObstacles as findObstacles } from '../../../../cluster/devices/obstacles.ts';
import { configOf } from './configs.ts';
import type { Obstacle, Start } from './obstacle.ts';

export function deviceObstacles(context: Context, { target, guest, config }: Start): Promise<Obstacle[]> {
  const site = new NodeDevices(context, target.inventory, guest.node, {
    configOf: (other) => configOf(context, target, other),
    deadline: target.deadline,
  });
  return findObstacles(context, site, { vmid: guest.vmid, config });
}
