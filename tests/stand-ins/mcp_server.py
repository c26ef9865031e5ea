"""An MCP server with the habits that peri has to cope with. usage: mcp_server.py HABIT

It speaks on stdio, except that `hosted` listens on loopback, prints its address, and wants OAuth.
"""
import http.server
import json
import os
import sys
import threading
import time
import urllib.parse

habit = sys.argv[1]
IS_NEW = habit in ["new", "restarting"]
OBJECT = {"type": "object"}
TOOLS = {
    "many": [{"name": f"tool{number}", "description": "Waters the plants" if number == 77 else "Does a thing", "inputSchema": OBJECT} for number in range(100)],
    "odd": [{"name": "either", "inputSchema": {"anyOf": [{"properties": {"$a": {"type": "array"}}}, {"properties": {"b": {}}}]}},
            {"name": "text", "inputSchema": {"type": "string"}}, {"name": "unloved", "inputSchema": OBJECT}],
}.get(habit, [{"name": name, "inputSchema": OBJECT} for name in ["echo", "die", "garble", "ask"]])
FORM = {"type": "object", "properties": {"colour": {"type": "string"}, "size": {"type": "integer", "default": 3}}, "required": ["colour"]}


def reply(request):
    """Returns the line that answers `request`."""
    method, params = request["method"], request.get("params", {})
    about = {"capabilities": {} if habit == "empty" else {"tools": {"listChanged": habit == "restarting"}}, "instructions": "Echo before you shout."}
    if method == "initialize" and not IS_NEW:
        result = {**about, "protocolVersion": params["protocolVersion"], "serverInfo": {"name": "it", "version": "1"}}
    elif method == "server/discover" and IS_NEW:
        result = {**about, "supportedVersions": ["2026-07-28"], "resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
    elif method == "tools/list" and habit != "empty":
        result = {"tools": TOOLS}
    elif method == "subscriptions/listen":
        meta = {"io.modelcontextprotocol/subscriptionId": request["id"]}
        accepted = {"method": "notifications/subscriptions/acknowledged", "params": {"notifications": params["notifications"], "_meta": meta}}
        print(json.dumps({"jsonrpc": "2.0", **accepted}), flush=True)
        # The subscription is cut at once, and the tools change while nobody is listening.
        TOOLS[:] = [{"name": "newer", "inputSchema": OBJECT}]
        return json.dumps({"jsonrpc": "2.0", "id": request["id"], "error": {"code": -32603, "message": "restarting"}})
    elif method != "tools/call":
        return json.dumps({"jsonrpc": "2.0", "id": request["id"], "error": {"code": -32601, "message": "no such method"}})
    elif params["name"] == "die":
        os._exit(3)
    elif params["name"] == "garble":
        return '{"jsonrpc": "2.0", "id": %d, "result": {"content": NaN}}' % request["id"]
    elif params["name"] == "ask" and "inputResponses" not in params:
        question = {"method": "elicitation/create", "params": {"mode": "form", "message": "Which colour?", "requestedSchema": FORM}}
        result = {"resultType": "input_required", "inputRequests": {"it": question}}
    else:
        result = {"content": [{"type": "text", "text": json.dumps([params["name"], params.get("inputResponses", params["arguments"])])}]}
    return json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result})


class Hosted(http.server.BaseHTTPRequestHandler):
    """Each access token is good for one tool call, and each refresh token for one refresh."""
    generation, is_spent = 0, True

    def log_message(self, *_):
        pass

    def answer(self, status, body="", kind="application/json", **headers):
        self.send_response(status)
        for name, value in {"Content-Type": kind, "Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def do_GET(self):
        query = dict(urllib.parse.parse_qsl(urllib.parse.urlsplit(self.path).query))
        if "oauth-protected-resource" in self.path:
            self.answer(200, json.dumps({"resource": f"{base}/mcp", "authorization_servers": [base]}))
        elif "oauth-authorization-server" in self.path:
            endpoints = {f"{name}_endpoint": f"{base}/{name}" for name in ["authorization", "token", "registration"]}
            self.answer(200, json.dumps({"issuer": base, "code_challenge_methods_supported": ["S256"], **endpoints}))
        elif self.path.startswith("/authorization"):
            self.answer(302, Location=f"{query['redirect_uri']}?code=granted&state={query['state']}")
        else:
            self.answer(405)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        if self.path == "/registration":
            return self.answer(201, json.dumps({**json.loads(body), "client_id": "peri", "client_secret": "client-secret-value"}))
        if self.path == "/token":
            if "Authorization" not in self.headers or not ("code=granted" in body or f"=refresh-token-value-{Hosted.generation}" in body):
                return self.answer(400, '{"error": "invalid_grant"}')
            Hosted.generation, Hosted.is_spent = Hosted.generation + 1, False
            tokens = {f"{kind}_token": f"{kind}-token-value-{Hosted.generation}" for kind in ["access", "refresh"]}
            return self.answer(200, json.dumps({"token_type": "Bearer", **tokens}))
        if Hosted.is_spent or self.headers["Authorization"] != f"Bearer access-token-value-{Hosted.generation}":
            return self.answer(401, **{"WWW-Authenticate": f'Bearer resource_metadata="{base}/.well-known/oauth-protected-resource"'})
        request = json.loads(body)
        Hosted.is_spent = request["method"] == "tools/call"
        self.answer(200, f"data: {reply(request)}\n\n", "text/event-stream") if "id" in request else self.answer(202)


if habit == "hosted":
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hosted)
    base = f"http://127.0.0.1:{server.server_port}"
    server.handle_error = lambda *_: None
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(f"{base}/mcp", flush=True)
    sys.stdin.read()
else:
    time.sleep(6 if habit == "slow" else 0)
    print("a line that is only a log", flush=True)
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            print(reply(request), flush=True)
    time.sleep(0.1)
    open("ended-in-peace", "w").close()
