const CALLS = 100;

export async function measureSharing(bench, { rounds }) {
  const cluster = await bench.cluster();
  const server = await bench.start(bench.ours(cluster));
  const counts = [];
  for (let round = 0; round < rounds; round++) {
    await Promise.all(Array.from({ length: CALLS }, () => server.call('pve_list')));
    counts.push((await cluster.ask('requests')).length);
  }
  return [
    {
      name: `${CALLS} identical pve_list calls at once`,
      value: Math.max(...counts),
      unit: 'requests',
      atMost: 5,
      detail: `the most in ${rounds} rounds`,
    },
  ];
}
