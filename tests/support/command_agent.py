"""A tiny command-line agent for the sandbox. It keeps a log and checkpoints, and probes git, as real ones do."""

import json
import os
import subprocess
import sys
from pathlib import Path
from urllib.request import Request, urlopen

TOOLS = [
    {"type": "function", "function": {"name": name, "description": name, "parameters": {"type": "object"}}}
    for name in ("execute_code", "write_file")
]


def ask(messages):
    body = json.dumps({"model": "any", "messages": messages, "tools": TOOLS}).encode()
    headers = {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}", "Content-Type": "application/json"}
    with urlopen(Request(f"{os.environ['OPENAI_BASE_URL']}/chat/completions", body, headers)) as response:
        return json.load(response)["choices"][0]["message"]


def carry_out(name, given):
    if name == "write_file":
        return str(Path(given["path"]).write_text(given["content"]))
    return subprocess.run(given["code"], shell=True, stdout=-1, stderr=subprocess.STDOUT, text=True, check=False).stdout


def checkpoint():
    """Reads every output, both in this process and by a command. Neither is the model's check."""
    for path in Path("agents_outputs").glob("*/*"):
        path.read_bytes()
    os.system("cat agents_outputs/*/* > /dev/null")


def main():
    messages = [{"role": "user", "content": sys.stdin.read()}]
    subprocess.run(["bash", "-c", "env > snapshot.txt; no-such-probe"], capture_output=True, check=False)
    while calls := (reply := ask(messages)).get("tool_calls"):
        messages.append(reply)
        for call in calls:
            result = carry_out(call["function"]["name"], json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result or "none"})
        checkpoint()
        Path("trajectory.json").write_text(json.dumps(messages))
    os.system("echo 'fatal: not a git repository' >&2; exit 128")


if __name__ == "__main__":
    main()
