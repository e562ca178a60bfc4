import { connect, TurnStatus } from "@agenthost/client/node";

const host = connect();
const workspaceId = process.cwd();

const { binding } = await host.agents.getOrCreate({ workspaceId, agentId: "echo" });
const { turn } = await host.agents.prompt({ terminalId: binding?.terminalId, text: "hello" });
await new Promise<void>((resolve, reject) => {
  host.watchTurn(turn?.turnId ?? "", {
    onEvent: (event) => {
      if (event.case === "text") process.stdout.write(event.value);
      if (event.case === "toolStarted") console.log(`\n[${event.value.tool}] ${event.value.summary}`);
    },
    onEnded: ({ status, reply }) => {
      console.log(`\n${TurnStatus[status]}: ${reply}`);
      resolve();
    },
    onError: reject,
  });
});

for await (const { prompt, reply } of host.listTurns({ workspaceId })) console.log(`${prompt} -> ${reply}`);
