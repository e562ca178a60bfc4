import { connect, stateLabel } from "@agenthost/client/node";

const host = connect();
const workspaceId = process.cwd();

const stop = host.mirror.onChange(({ after }) => {
  if (after?.workspaceId === workspaceId) console.error(`${after.agentId} is ${stateLabel(after.state)}`);
});

const { binding } = await host.agents.getOrCreate({ workspaceId, agentId: "echo" });
const { turn } = await host.agents.prompt({ terminalId: binding?.terminalId, text: "hello", wait: true });
console.log(turn?.reply);
stop();
