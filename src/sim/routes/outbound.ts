import { required, text } from '../api/params.ts';
import { onNode, type Route, route } from '../api/route.ts';

const TERMS = 'https://acme.example/terms';
const directory = text({ pattern: '^https?://.*' });

/** A real node fetches these from a web server. The simulator contacts nobody. */
export const outboundRoutes: Route[] = [
  route({ method: 'GET', path: '/cluster/acme/tos', params: { directory }, permission: 'user', handle: () => TERMS }),
  route({
    method: 'GET',
    path: '/cluster/acme/meta',
    params: { directory },
    permission: onNode('Sys.Audit'),
    handle: () => ({ termsOfService: TERMS }),
  }),
  route({
    method: 'GET',
    path: '/nodes/{node}/apt/changelog',
    params: { name: required(text()), version: text() },
    permission: onNode('Sys.Modify'),
    handle: ({ params }) => `${params.name} (${params.version ?? '1.0'}) stable; urgency=medium\n`,
  }),
];
