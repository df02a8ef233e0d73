// Uses `inspan mcp` through the official SDK. Each argument is a call, as `[tool, arguments]` in
// JSON. It prints the tools' names, and then each result.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const client = new Client({ name: "test", version: "1" });
await client.connect(new StdioClientTransport({ command: "inspan", args: ["mcp"], env: { ...process.env } }));
const { tools } = await client.listTools();
console.log(tools.map((tool) => tool.name).join(" "));
for (const call of process.argv.slice(2)) {
  const [name, args] = JSON.parse(call);
  const result = await client.callTool({ name, arguments: args }).catch((error) => ({ isError: true, content: [{ text: error.message }] }));
  console.log(result.isError ? "error" : "ok", result.content[0].text.replaceAll("\n", " "));
}
await client.close();
