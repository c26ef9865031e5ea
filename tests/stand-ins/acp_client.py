"""Drives `peri acp` with the protocol's official Python client. usage: acp_client.py PERI [ARGUMENTS...]"""
import asyncio
import logging
import os
import sys

import acp
from acp.schema import AllowedOutcome, McpServerStdio, RequestPermissionResponse, TextContentBlock


class Editor:
    def __init__(self):
        self.updates, self.questions = [], []

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)

    async def request_permission(self, session_id, tool_call, options, **_):
        self.questions.append(tool_call.title)
        once = next(option for option in options if option.kind == "allow_once")
        return RequestPermissionResponse(outcome=AllowedOutcome(outcome="selected", option_id=once.option_id))

    async def sees(self, kind, text):
        """Notifications are handled beside responses, so one may be a moment behind."""
        while not any(update.session_update == kind and text in update.model_dump_json() for update in self.updates):
            await asyncio.sleep(0.01)


class FailOnError(logging.Handler):
    """The client only logs a message that does not fit the schema."""

    def emit(self, record):
        print(self.format(record), file=sys.stderr, flush=True)
        os._exit(1)


async def main():
    editor, folder = Editor(), os.getcwd()
    async with acp.spawn_agent_process(editor, *sys.argv[1:], env=os.environ) as (agent, _):
        assert (await agent.initialize(protocol_version=1)).agent_capabilities.load_session
        server = McpServerStdio(name="all", command="mcp-server-everything", args=[], env=[])
        first = await agent.new_session(cwd=folder, mcp_servers=[server])
        second = await agent.new_session(cwd=folder, mcp_servers=[])
        one, two = first.session_id, second.session_id
        await editor.sees("available_commands_update", "compact")

        sh = next(choice.value for choice in first.config_options[0].options if choice.name == "POSIX sh")
        chosen = await agent.set_config_option(session_id=one, config_id="shell", value=sh)
        assert chosen.config_options[0].current_value == sh
        assert (await agent.ext_method("periwinkle/shells/list", {"sessionId": two}))["selected"] is None

        async def prompt(session, text):
            return (await agent.prompt(session_id=session, prompt=[TextContentBlock(type="text", text=text)])).stop_reason

        assert await prompt(one, "first words") == "end_turn"
        await editor.sees("tool_call_update", "ran-in-sh")
        await editor.sees("tool_call_update", "Echo: from acp")
        await editor.sees("agent_message_chunk", "All done.")
        assert [title.split(":")[0] for title in editor.questions] == ["POSIX sh", "mcp__all__echo"]

        assert await prompt(one, "/shell auto") == "end_turn"
        await editor.sees("config_option_update", '"auto"')

        waiting = asyncio.create_task(prompt(two, "wait"))
        await editor.sees("tool_call", "sleep 600")
        await agent.cancel(session_id=two)
        assert await waiting == "cancelled"

        editor.updates.clear()
        await agent.load_session(cwd=folder, session_id=one, mcp_servers=[])
        await editor.sees("user_message_chunk", "first words")
        await editor.sees("tool_call_update", "ran-in-sh")
        assert await prompt(one, "carry on") == "end_turn"
    print("the client is satisfied")


logging.getLogger().addHandler(FailOnError(logging.ERROR))
asyncio.run(asyncio.wait_for(main(), 60))
