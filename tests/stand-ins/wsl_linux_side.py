"""The Linux side of the stand-in wsl.exe. usage: wsl_linux_side.py HOST:PORT"""
import contextlib
import json
import os
import socketserver
import struct
import subprocess
import sys
import tempfile
import threading

# Wine's drives stand for the mounted ones. A folder named `unmounted` cannot be translated.
tools = tempfile.mkdtemp(dir=os.environ["WINEPREFIX"])
with open(f"{tools}/wslpath", "w") as script:
    script.write(f"""#!/bin/sh
case $2 in *unmounted*) exit 1 ;; [Cc]:*) printf '%s\\n' "{tools}/c${{2#?:}}" | tr '\\\\' / ;; *) exit 1 ;; esac
""")
os.chmod(f"{tools}/wslpath", 0o755)
os.symlink(os.environ["WINEPREFIX"] + "/drive_c", f"{tools}/c")
ENV = {"PATH": f"{tools}:/usr/bin:/bin", "HOME": tools, "LANG": "C.UTF-8"}


class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        request = json.loads(self.rfile.readline())
        folder = request["folder"]
        if not folder.startswith("/"):
            folder = subprocess.run(["wslpath", "-u", folder], env=ENV, capture_output=True, text=True).stdout.rstrip("\n")
        # As in WSL, a folder that cannot be entered is no error: the command runs somewhere else.
        pipe = subprocess.PIPE
        child = subprocess.Popen(request["command"], cwd=folder if os.path.isdir(folder) else tools, env=ENV,
                                 stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True)
        lock = threading.Lock()

        def send(number, length, data=b""):
            with lock, contextlib.suppress(OSError):
                self.request.sendall(struct.pack(">BH", number, length) + data)

        def forward(number, stream):
            while data := stream.read1(32768):
                send(number, len(data), data)

        def close_stdin():
            with contextlib.suppress(OSError):
                while self.request.recv(4096):
                    pass
            child.stdin.close()

        threading.Thread(target=close_stdin, daemon=True).start()
        errors = threading.Thread(target=forward, args=(2, child.stderr))
        errors.start()
        forward(1, child.stdout)
        errors.join()
        send(0, child.wait() & 255)


host, port = sys.argv[1].split(":")
socketserver.ThreadingTCPServer((host, int(port)), Handler).serve_forever()
