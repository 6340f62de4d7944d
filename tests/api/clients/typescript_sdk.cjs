// Arguments: the folder with node_modules, the API's address, and a token.
// Prints the tools' names, then the result of each call that it reads, all as lines of JSON.
const [packages, url, token] = process.argv.slice(2);
const installed = require("node:module").createRequire(`${packages}/`);
const { Client } = installed("@modelcontextprotocol/sdk/client/index.js");
const { StreamableHTTPClientTransport } = installed("@modelcontextprotocol/sdk/client/streamableHttp.js");

async function main() {
  const client = new Client({ name: "example", version: "1" });
  const requestInit = { headers: { Authorization: `Bearer ${token}` } };
  await client.connect(new StreamableHTTPClientTransport(new URL(`${url}/mcp`), { requestInit }));
  console.log(JSON.stringify((await client.listTools()).tools.map((tool) => tool.name)));
  for await (const line of require("node:readline").createInterface({ input: process.stdin })) {
    const [name, args] = JSON.parse(line);
    console.log(JSON.stringify(await client.callTool({ name, arguments: args })));
  }
  await client.close();
}

main();
