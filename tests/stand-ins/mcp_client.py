"""Drives `peri mcp` with the protocol's official Python client. usage: mcp_client.py auto|legacy PERI"""
import asyncio
import os
import pathlib
import sys

from mcp import Client, StdioServerParameters
from mcp.types import ElicitResult

mode, peri = sys.argv[1:]
server = StdioServerParameters(command=peri, args=["mcp", "--shell", "fish", "--approve", "ask"], env=dict(os.environ))
questions, answers = [], []


async def ask(_, question):
    questions.append(question.message)
    return answers.pop()


def text(result):
    return "\n".join(block.text for block in result.content)


async def until(holds):
    while not holds():
        await asyncio.sleep(0.01)


def is_alive(process):
    try:
        return ") Z " not in (process / "stat").read_text()
    except OSError:
        return False


async def started(file):
    path = pathlib.Path(file)
    await until(lambda: path.exists() and path.read_text().endswith("\n"))
    return pathlib.Path("/proc", path.read_text().strip())


async def main():
    async with Client(server, mode=mode) as client:
        refused = await client.call_tool("run_shell_command", {"command": "touch refused"})
        assert refused.is_error and "--set allow='touch'" in text(refused), refused

    async with Client(server, mode=mode, elicitation_callback=ask) as client:
        assert (client.protocol_version >= "2026") == (mode == "auto")
        assert [tool.name for tool in (await client.list_tools()).tools] == ["run_shell_command", "check_async_tasks"]
        assert os.getcwd() in client.instructions

        async def run(command, answer=ElicitResult(action="accept"), progress=None, **more):
            answers[:] = [answer]
            return await client.call_tool("run_shell_command", {"command": command, **more}, progress_callback=progress)

        assert text(await run("set x (math 6 x 7); echo $x")).startswith("42\n")
        assert "math 6 x 7" in questions.pop()
        assert (await run("touch declined", ElicitResult(action="decline"))).is_error
        await run("touch one", ElicitResult(action="accept", content={"allow": "run"}))
        await run("touch two")
        assert sorted(os.listdir()) == ["one", "two"] and len(questions) == 2

        async def on_progress(_, __, message):
            if message == "halfway":
                pathlib.Path("go").touch()
        assert "Exit Code: 0" in text(await run("echo half''way; while not test -e go; sleep 0.05; end", progress=on_progress))

        call = asyncio.create_task(run("sh -c 'echo $$ >cancelled; exec sleep 600'"))
        process = await started("cancelled")
        call.cancel()
        await until(lambda: not is_alive(process))

        assert "Started as job_" in text(await run("echo from-the-job", is_background=True))
        while "from-the-job\n" not in text(await run("echo next")) + "\n":
            pass
        await run("sh -c 'echo $$ >left; exec sleep 600'", is_background=True)
        process = await started("left")
    assert not is_alive(process)

    # A question about a connection that is dropped with its call must not block the next call.
    listener = await asyncio.start_server(lambda _, writer: writer.close(), "127.0.0.1")
    connect = {"command": f"curl -s http://127.0.0.1:{listener.sockets[0].getsockname()[1]}/"}
    asked = asyncio.Queue()

    async def forget_the_first(_, question):
        asked.put_nowait(question)
        await asyncio.sleep(600 if asked.qsize() == 1 else 0)
        return ElicitResult(action="decline")

    sandboxed = StdioServerParameters(command=peri, args=["mcp"], env=dict(os.environ))
    async with Client(sandboxed, mode=mode, elicitation_callback=forget_the_first) as client:
        call = asyncio.create_task(client.call_tool("run_shell_command", connect))
        await until(lambda: asked.qsize() or call.done())
        assert not call.done(), call.result()
        call.cancel()
        if mode == "auto":
            result = text(await client.call_tool("run_shell_command", connect))
            assert "Exit Code" in result and asked.qsize() >= 2, result
    print("the client is satisfied")


async def in_time():
    task = asyncio.create_task(main())
    if not (await asyncio.wait([task], timeout=60))[0]:
        print(f"stuck at line {task.get_stack()[0].f_lineno}", file=sys.stderr, flush=True)
        task.cancel()
    await task


asyncio.run(in_time())
