const item = (fields: Record<string, string | number>) =>
  `<Item>${Object.entries(fields)
    .map(([name, value]) => `<rasd:${name}>${value}</rasd:${name}>`)
    .join('')}</Item>`;

/** The descriptor of a VM with SCSI disks of these sizes and one vmxnet3 card. `os` is CIM's id. */
export function ovfOf({ name = 'Appliance', cores = 2, memory = 2048, mebibytes = [8192], os = 96, efi = false } = {}) {
  const each = (line: (n: number, size: number) => string) => mebibytes.map((size, n) => line(n + 1, size)).join('\n');
  return `<?xml version="1.0" encoding="UTF-8"?>
<Envelope xmlns="http://schemas.dmtf.org/ovf/envelope/1" xmlns:ovf="http://schemas.dmtf.org/ovf/envelope/1"
  xmlns:vmw="http://www.vmware.com/schema/ovf"
  xmlns:rasd="http://schemas.dmtf.org/wbem/wscim/1/cim-schema/2/CIM_ResourceAllocationSettingData">
<References>${each((n) => `<File ovf:id="file${n}" ovf:href="disk${n}.vmdk"/>`)}</References>
<DiskSection>${each((n, size) => `<Disk ovf:diskId="d${n}" ovf:fileRef="file${n}" ovf:capacity="${size}" ovf:capacityAllocationUnits="byte * 2^20"/>`)}</DiskSection>
<VirtualSystem ovf:id="vm"><Name>${name}</Name>
<OperatingSystemSection ovf:id="${os}"/>
<VirtualHardwareSection>
${item({ InstanceID: 1, ResourceType: 3, VirtualQuantity: cores })}
${item({ InstanceID: 2, ResourceType: 4, VirtualQuantity: memory })}
${item({ InstanceID: 3, ResourceType: 6, ResourceSubType: 'VirtualSCSI' })}
${item({ InstanceID: 4, ResourceType: 10, ResourceSubType: 'VmxNet3' })}
${each((n) => item({ InstanceID: 4 + n, ResourceType: 17, Parent: 3, AddressOnParent: n - 1, HostResource: `ovf:/disk/d${n}` }))}
${efi ? '<vmw:Config ovf:required="false" vmw:key="firmware" vmw:value="efi"/>' : ''}
</VirtualHardwareSection></VirtualSystem></Envelope>`;
}

function tarEntry(name: string, content: Buffer) {
  const header = Buffer.alloc(512);
  header.write(name);
  header.write('0000644', 100);
  header.write(content.length.toString(8).padStart(11, '0'), 124);
  header.write('        0', 148);
  header.write('ustar\u000000', 257);
  const sum = header.reduce((total, byte) => total + byte, 0);
  header.write(`${sum.toString(8).padStart(6, '0')}\0`, 148);
  return Buffer.concat([header, content, Buffer.alloc(-content.length & 511)]);
}

/** A tar archive of the descriptor and a stand-in for each disk that it names. */
export function ovaOf(ovf: string) {
  const disks = [...ovf.matchAll(/ovf:href="(.+?)"/g)].map(([, name]) => tarEntry(name, Buffer.from('KDMV')));
  return Buffer.concat([tarEntry('vm.ovf', Buffer.from(ovf)), ...disks, Buffer.alloc(1024)]);
}
