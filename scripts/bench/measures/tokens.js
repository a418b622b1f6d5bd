export async function measureTokens(bench, { peers }) {
  // Here, since its tables would burden the other measures' garbage collection.
  const { countTokens } = await import('gpt-tokenizer/encoding/o200k_base');
  const definitions = (name, { tools }, atMost) => ({
    name,
    value: countTokens(
      JSON.stringify(tools.map(({ name, description, inputSchema }) => ({ name, description, inputSchema }))),
    ),
    unit: 'tokens',
    atMost,
    detail: `${tools.length} tools`,
  });
  const results = (name, replies) => {
    if (!replies.at(-1).text.includes('Linux')) throw new Error(`the command did not run: ${replies.at(-1).text}`);
    const value = countTokens(replies.map(({ text }) => text).join('\n'));
    return { name, value, unit: 'tokens', atMost: 300, detail: `calls: ${replies.length}` };
  };

  const cluster = await bench.cluster();
  const server = await bench.start(bench.ours(cluster));
  const figures = [
    definitions('Definitions', server, 11_000),
    definitions(
      'Definitions with writes off',
      await bench.start(bench.ours(cluster, { PVE_ALLOW_WRITES: 'false' })),
      2800,
    ),
    { name: 'The whole tools/list', value: countTokens(JSON.stringify(server.tools)), unit: 'tokens' },
    { name: 'Instructions', value: countTokens(server.instructions), unit: 'tokens' },
    results('Clone, start, run a command', [
      await server.call('pve_clone', { vmid: 'tpl-deb', name: 'web-b' }),
      await server.call('pve_power', { vmid: 'web-b', action: 'start' }),
      await server.call('pve_agent_exec', { vmid: 'web-b', command: ['uname', '-a'] }),
    ]),
    results('The same with pve_provision', [
      await server.call('pve_provision', { from: 'tpl-deb', name: 'web-c', run: 'uname -a' }),
    ]),
  ];
  for (const peer of peers)
    figures.push(definitions(`Definitions of ${peer.name}`, await bench.start(peer.commandFor(cluster))));
  return figures;
}
