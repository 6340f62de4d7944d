// An MCP server as people write them on the TypeScript SDK. Arguments: the folder with node_modules, and a port.
const http = require("node:http");
const { randomUUID } = require("node:crypto");
const [packages, port] = process.argv.slice(2);
const installed = require("node:module").createRequire(`${packages}/`);
const { McpServer } = installed("@modelcontextprotocol/sdk/server/mcp.js");
const { StdioServerTransport } = installed("@modelcontextprotocol/sdk/server/stdio.js");
const { StreamableHTTPServerTransport } = installed("@modelcontextprotocol/sdk/server/streamableHttp.js");
const { z } = installed("zod");

const say = (text) => ({ content: [{ type: "text", text }] });

function maps() {
  const server = new McpServer({ name: "maps", version: "1" });
  const tool = (name, inputSchema, run) => server.registerTool(name, { description: name, inputSchema }, run);
  tool("pin", { at: z.tuple([z.number(), z.number()]), tags: z.array(z.any()).optional() }, ({ at }) => ({
    ...say("Pinned, but the map is private."),
    structuredContent: { at },
  }));
  tool("rename", { name: z.string().regex(/^(?<word>\p{L}+)$/u) }, ({ name }) => say(name));
  tool("shorten", { text: z.string() }, ({ text }) => say(text.slice(0, 4)));
  tool("draw", { measured: z.boolean().optional() }, ({ measured }) => ({
    content: [...say("The map:").content, { type: "image", data: "iVBORw0K", mimeType: "image/png" }],
    ...(measured && { structuredContent: { width: 1 } }),
  }));
  return server;
}

if (port) {
  const sessions = {};
  http
    .createServer(async (request, response) => {
      const id = request.headers["mcp-session-id"];
      // The SDK's own example answers 400 here, where the protocol says 404.
      if (id && !sessions[id]) return response.writeHead(400).end("Bad Request: No valid session ID provided");
      const transport =
        sessions[id] ??
        new StreamableHTTPServerTransport({
          sessionIdGenerator: randomUUID,
          onsessioninitialized: (made) => (sessions[made] = transport),
        });
      if (!id) await maps().connect(transport);
      await transport.handleRequest(request, response);
    })
    .listen(Number(port), "127.0.0.1", () => console.log("listening"));
} else {
  maps().connect(new StdioServerTransport());
}
