// A server of the official TypeScript SDK whose tool must run as a task of protocol 2025-11-25.
const { McpServer } = require("@modelcontextprotocol/sdk/server/mcp.js");
const { StdioServerTransport } = require("@modelcontextprotocol/sdk/server/stdio.js");
const { InMemoryTaskStore } = require("@modelcontextprotocol/sdk/experimental/tasks");
const { z } = require("zod");

const taskStore = new InMemoryTaskStore();
const tasks = { cancel: {}, requests: { tools: { call: {} } } };
const server = new McpServer({ name: "tasks", version: "1" }, { capabilities: { tasks }, taskStore });
const text = (words) => ({ content: [{ type: "text", text: words }] });

server.experimental.tasks.registerToolTask(
  "brew",
  { inputSchema: { ending: z.string() }, execution: { taskSupport: "required" } },
  {
    async createTask({ ending }, extra) {
      const task = await extra.taskStore.createTask({ pollInterval: 10 });
      if (ending !== "never") {
        setTimeout(() => taskStore.storeTaskResult(task.taskId, ending, text(`it ${ending}`)), 30);
      }
      return { task };
    },
    getTask: (_, extra) => extra.taskStore.getTask(extra.taskId),
    getTaskResult: (_, extra) => extra.taskStore.getTaskResult(extra.taskId),
  },
);
server.registerTool("states", {}, () => text(taskStore.getAllTasks().map((task) => task.status).join(" ")));
server.connect(new StdioServerTransport());
