// Registers the tools that the nursery describes, and passes their calls on.

import { randomUUID } from "node:crypto";
import { warn } from "./report.js";
import { describeSession } from "./sessions.js";

export function offerTools(ctx, nursery) {
  // They stay while the nursery is down, so that a call can tell the model why.
  const registered = new Set();
  nursery.watch(({ tools = [] }) => {
    for (const definition of tools.filter(({ name }) => !registered.has(name))) {
      try {
        ctx.tools.register({
          ...definition,
          output: { schema: {}, render: (_args, { text }) => [{ type: "text", text }] },
          execute: (args, exec) => call(ctx, nursery, definition.name, args, exec),
        });
        registered.add(definition.name);
      } catch (error) {
        // A boot that fails unloads the plugin while the nursery is still starting.
        if (error?.code === "INACTIVE_EFFECT") return;
        warn(`cannot register ${definition.name}; \`dsh-nursery doctor\` looks for a clash`, error);
      }
    }
  });
}

async function call(ctx, nursery, tool, args, exec) {
  // The model picks `exec.callId`, and two sessions may pick the same.
  const callId = randomUUID();
  nursery.calls.set(callId, exec);
  try {
    const session = { ...describeSession(ctx, exec.agent), callId };
    return await nursery.request("call", { tool, arguments: args, session }, exec.signal);
  } finally {
    nursery.calls.delete(callId);
  }
}
