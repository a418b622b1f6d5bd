FROM node:22-bookworm-slim AS build
WORKDIR /src
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY . .
RUN npm run build

FROM node:22-alpine
# For node SSH and commands in containers.
RUN apk add --no-cache openssh-client-default && install -d -o node -g node -m 700 /var/lib/pve-mcp
COPY --from=build /src/package.json /src/LICENSE /opt/pve-mcp/
COPY --from=build /src/dist /opt/pve-mcp/dist
ENV PVE_STATE_DIR=/var/lib/pve-mcp
VOLUME /var/lib/pve-mcp
# The user node, by number so that Kubernetes can tell that it is not root.
USER 1000:1000
EXPOSE 8420
ENTRYPOINT ["node", "/opt/pve-mcp/dist/pve-mcp.js"]
CMD ["serve", "--listen", "0.0.0.0:8420"]
