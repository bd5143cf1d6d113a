// Runs one cell through the official TypeScript client, and prints the reply.
// Usage: node official.cjs CODE URL
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StreamableHTTPClientTransport } = require("@modelcontextprotocol/sdk/client/streamableHttp.js");

async function main(code, url) {
  const client = new Client({ name: "typescript", version: "1" });
  const headers = { Authorization: `Bearer ${process.env.HTTP_API_KEY}` };
  await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers } }));
  await client.listTools();
  const result = await client.callTool({ name: "run_python", arguments: { code } });
  console.log(result.content[0].text);
  await client.close();
}

main(...process.argv.slice(2));
