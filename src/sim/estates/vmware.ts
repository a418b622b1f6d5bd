import { addVolume } from '../model/archives.ts';
import type { Cluster } from '../model/cluster.ts';
import { addStorages } from '../model/estate.ts';
import { addEsxiGuest } from '../model/foreign-guest.ts';
import { GIB, MIB } from '../model/property-string.ts';

/** An ESXi host that is being left, and a vendor's appliance on the storage `nas`. */
export function addVmware(cluster: Cluster): void {
  addStorages(cluster, [{ id: 'esxi', type: 'esxi', content: ['import'], totalBytes: 0, usedBytes: 0 }]);
  addEsxiGuest(cluster.storage('esxi'), {
    name: 'File Server',
    args: {
      name: 'File-Server',
      sockets: 2,
      cores: 2,
      memory: '8192',
      ostype: 'win10',
      bios: 'ovmf',
      scsihw: 'pvscsi',
      sata0: 'none,media=cdrom',
      boot: 'order=sata0;scsi0;scsi1',
      smbios1: 'uuid=564d0001-0000-4000-8000-000000000001',
    },
    disks: [
      { key: 'scsi0', file: 'File Server.vmdk', size: 90 * GIB },
      { key: 'scsi1', file: 'File Server_1.vmdk', size: 200 * GIB },
    ],
    nics: [{ model: 'e1000e', macaddr: '00:50:56:00:00:01' }],
    warnings: [{ type: 'cdrom-image-ignored', key: 'sata0', value: 'esxi:ha-datacenter/datastore1/iso/tools.iso' }],
  });
  addEsxiGuest(cluster.storage('esxi'), {
    name: 'wiki',
    power: 'poweredOn',
    args: { name: 'wiki', sockets: 2, memory: '4096', ostype: 'l26', bios: 'seabios', scsihw: 'pvscsi' },
    disks: [{ key: 'scsi0', file: 'wiki.vmdk', size: 40 * GIB }],
    nics: [{ model: 'vmxnet3', macaddr: '00:50:56:00:00:02' }],
  });
  addVolume(cluster, { volid: 'nas:import/vendor-appliance.ova', size: 900 * MIB }, 'oak');
}
