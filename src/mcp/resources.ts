import {
  type CompleteRequestParams,
  type McpServer,
  ProtocolError,
  ProtocolErrorCode,
  ResourceNotFoundError,
  type ServerContext,
} from '@modelcontextprotocol/server';
import * as z from 'zod';
import { quote } from '../core/text.ts';
import type { CallChannel, Dispatcher } from '../service/dispatcher.ts';
import { PROMPTS, toolsNamedBy, withClusterArgument } from '../service/prompts.ts';
import type { Reply } from '../service/reply.ts';
import { DASHBOARD_RESOURCE, hasDashboard, readDashboard } from './dashboard.ts';
import { refuseCursor } from './pagination.ts';

const TEXT = 'text/plain';
/** The protocol's limit for one reply. */
const MAX_COMPLETIONS = 100;
const GUEST_URI = /^pve:\/\/(?:clusters\/([^/]+)\/)?guests\/(.*)$/s;

const RESOURCES = [
  { tool: 'pve_status', uri: 'pve://cluster', name: 'cluster', title: 'Cluster status' },
  { tool: 'pve_list', uri: 'pve://guests', name: 'guests', title: 'Guests' },
];
const GUEST = {
  name: 'guest',
  title: 'One guest, by id or name',
  mimeType: TEXT,
};

const rows = z.object({
  items: z.array(z.object({ name: z.string().optional(), node: z.string().optional() })),
  total: z.number(),
});

/** A client percent-encodes the values that it puts into a template. One that is badly encoded names nothing. */
function decoded(part: string): string {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

function invalid(message: string): ProtocolError {
  return new ProtocolError(ProtocolErrorCode.InvalidParams, message);
}

/** Serves resources, prompts and completion. They read through the tools, so the same policy and limits apply. */
export function serveResources(
  mcp: McpServer,
  dispatcher: Dispatcher,
  lineTo: (context: ServerContext) => CallChannel,
): void {
  const { server } = mcp;
  const isOffered = (name: string): boolean => dispatcher.offered.some((tool) => tool.name === name);
  const call = async (
    name: string,
    args: Record<string, unknown>,
    context: ServerContext,
  ): Promise<Reply | undefined> => {
    const tool = isOffered(name) ? dispatcher.toolNamed(name) : undefined;
    return tool && dispatcher.call(tool, args, lineTo(context));
  };
  const prompts = () =>
    PROMPTS.filter(
      (prompt) => toolsNamedBy(prompt).every(isOffered) && (!prompt.needsAdmin || dispatcher.allows('admin')),
    ).map((prompt) => withClusterArgument(dispatcher.clusterChoices, prompt));
  const promptNamed = (name: string) => {
    const prompt = prompts().find((candidate) => candidate.name === name);
    if (!prompt) throw invalid(`There is no prompt ${quote(name)}.`);
    return prompt;
  };
  const argumentsOf = (ref: CompleteRequestParams['ref']): string[] => {
    // The protocol's conformance suite asks about a prompt of its own, and takes an error for a failure.
    if (ref.type === 'ref/prompt') return Object.keys(prompts().find(({ name }) => name === ref.name)?.arguments ?? {});
    if (GUEST_URI.test(ref.uri)) return ['cluster', 'vmid'];
    if ([...RESOURCES, DASHBOARD_RESOURCE].some(({ uri }) => uri === ref.uri)) return [];
    throw invalid(`There is no resource template ${quote(ref.uri)}.`);
  };

  server.registerCapabilities({ resources: { listChanged: false }, prompts: { listChanged: false }, completions: {} });

  server.setRequestHandler('resources/list', (request, context) => {
    refuseCursor(request);
    const offered = RESOURCES.filter(({ tool }) => isOffered(tool));
    const texts = offered.map(({ uri, name, title }) => ({ uri, name, title, mimeType: TEXT }));
    return { resources: hasDashboard(mcp, dispatcher, context) ? [...texts, DASHBOARD_RESOURCE] : texts };
  });
  server.setRequestHandler('resources/templates/list', (request) => {
    refuseCursor(request);
    const uriTemplate = `pve://${dispatcher.clusterChoices.length > 0 ? 'clusters/{cluster}/' : ''}guests/{vmid}`;
    return { resourceTemplates: isOffered('pve_guest') ? [{ uriTemplate, ...GUEST }] : [] };
  });
  server.setRequestHandler('resources/read', async ({ params: { uri } }, context) => {
    if (uri === DASHBOARD_RESOURCE.uri) return readDashboard();
    const [isGuest, cluster, vmid] = GUEST_URI.exec(uri)?.map((part) => part && decoded(part)) ?? [];
    const reply = isGuest
      ? await call('pve_guest', { vmid, ...(cluster && { cluster }) }, context)
      : await call(RESOURCES.find((resource) => resource.uri === uri)?.tool ?? '', {}, context);
    if (reply?.result) return { contents: [{ uri, mimeType: TEXT, text: reply.text }] };
    if (reply && !['not_found', 'ambiguous', 'invalid_input'].includes(reply.failure?.code ?? ''))
      throw new ProtocolError(ProtocolErrorCode.InternalError, reply.text);
    throw new ResourceNotFoundError(uri, reply?.text ?? `There is no resource ${quote(uri)}.`);
  });

  server.setRequestHandler('prompts/list', (request) => {
    refuseCursor(request);
    return {
      prompts: prompts().map(({ name, title, description, arguments: parameters }) => ({
        name,
        title,
        description,
        arguments: Object.entries(parameters).map(([key, meaning]) => ({
          name: key,
          description: meaning,
          required: true,
        })),
      })),
    };
  });
  server.setRequestHandler('prompts/get', ({ params: { name, arguments: given = {} } }) => {
    const prompt = promptNamed(name);
    const quoted = Object.entries(prompt.arguments).map(([key, meaning]): [string, string] => {
      if (!given[key]?.trim()) throw invalid(`${key} is required: ${meaning}.`);
      return [key, JSON.stringify(given[key])];
    });
    return { messages: [{ role: 'user', content: { type: 'text', text: prompt.text(Object.fromEntries(quoted)) } }] };
  });

  server.setRequestHandler('completion/complete', async ({ params: { ref, argument, context: given } }, context) => {
    const { name, value } = argument;
    const offer = (names: string[], isCut = false) => {
      const values = [...new Set(names)].filter((candidate) => candidate.toLowerCase().startsWith(value.toLowerCase()));
      return {
        completion: { values: values.slice(0, MAX_COMPLETIONS), hasMore: isCut || values.length > MAX_COMPLETIONS },
      };
    };
    if (!argumentsOf(ref).includes(name)) return offer([]);
    if (name === 'cluster') return offer(dispatcher.clusterChoices);
    const cluster = given?.arguments?.cluster;
    const query = name === 'node' ? { kind: 'nodes' } : { select: `name:${value}*`, sort: 'name' };
    const reply =
      (name === 'node' || name === 'vmid') && /^[\w.-]*$/.test(value)
        ? await call('pve_list', { ...query, ...(cluster && { cluster }) }, context)
        : undefined;
    const { items = [], total = 0 } = rows.safeParse(reply?.result).data ?? {};
    const names = items.flatMap((item) => (name === 'node' ? item.node : item.name) ?? []);
    return offer(names, total > items.length);
  });
}
