"""Plays the user, their browser and the model for one scenario of the MCP conformance suite.

usage: conformance_user.py PERI URL
"""
import http.server
import itertools
import json
import os
import pathlib
import subprocess
import sys
import tempfile
import threading

peri, url = sys.argv[1:]
context = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
SAMPLES = {"number": 2, "integer": 2, "boolean": True}


def calls_for(tools):
    """Calls what the scenario names, or else every tool of the server."""
    if "toolCalls" in context:
        return [("mcp__it__" + call["name"], call["arguments"]) for call in context["toolCalls"]]
    arguments = lambda schema: {name: SAMPLES.get(field.get("type"), "x") for name, field in schema["properties"].items()}
    return [(tool["name"], arguments(tool["parameters"])) for tool in tools if tool["name"].startswith("mcp__")]


class Model(http.server.BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        calls = calls_for([tool["function"] for tool in request["tools"]]) if request["messages"][-1]["role"] == "user" else []
        listed = [{"index": index, "function": {"name": name, "arguments": json.dumps(arguments)}} for index, (name, arguments) in enumerate(calls)]
        chunk = json.dumps({"choices": [{"delta": {"tool_calls": listed} if calls else {"content": "Done."}, "finish_reason": "stop"}]})
        self.wfile.write(f"HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\ndata: {chunk}\n\ndata: [DONE]\n\n".encode())


model = http.server.HTTPServer(("127.0.0.1", 0), Model)
threading.Thread(target=model.serve_forever, daemon=True).start()
with tempfile.TemporaryDirectory() as home:
    oauth = {"clientMetadataUrl": "https://conformance-test.local/client-metadata.json",
             "clientId": context.get("client_id"), "clientSecret": context.get("client_secret")}
    work, browser = pathlib.Path(home, "work"), pathlib.Path(home, "browser")
    work.mkdir()
    server = {"url": url, "oauth": {name: value for name, value in oauth.items() if value}}
    (work / ".mcp.json").write_text(json.dumps({"mcpServers": {"it": server}}))
    browser.write_text('#!/bin/sh\nexec curl --silent --location "$1"\n')
    browser.chmod(0o755)
    flags = ["--plain", "--approve", "all", "--model", "compat/mock", "--base-url", f"http://127.0.0.1:{model.server_port}/v1"]
    environment = {"HOME": home, "PATH": os.environ["PATH"], "BROWSER": str(browser)}
    with subprocess.Popen([peri, *flags], cwd=work, env=environment, text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write("/trust\n")
        # The user signs in when asked to, but gives up after a few tries.
        for attempt in range(3):
            process.stdin.write("go\n")
            process.stdin.flush()
            printed = "".join(itertools.takewhile(lambda line: line != "Done.\n", process.stdout))
            print(printed)
            if "/mcp login" not in printed or "could not be signed in" in printed or attempt == 2:
                break
            process.stdin.write("/mcp login it\n")
        process.communicate()
