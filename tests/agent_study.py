"""A small agent study, and a scripted model that plays its agent."""

import json

import ledger
from ledger.stages.events.history import History
from tests.model_server import openai_reply

DESIGN = """
stage = "pilot"

[conditions]
model = {agents}

[protocol]
kind = "agent"
tasks = ["tasks/*.toml"]
{more}
"""
TASK = """
tier = 2
statement = "The greeting must say hello."
paths = ["greeting.txt"]
test = '[ "$(cat greeting.txt)" = hello ]'

[files]
"greeting.txt" = "goodbye"
"docs/notes.txt" = "Nothing needs this."

[hidden]
test = "bash check.sh"
files = { "check.sh" = 'echo only-the-hidden-tests-say-this; [ "$(cat greeting.txt)" = hello ]' }

[scripted]
spare = "docs"
solution = { "greeting.txt" = [["goodbye", "hello"]] }
guess = { "greeting.txt" = [["goodbye", "hullo"]] }
"""
FIX = "write_file", {"path": "greeting.txt", "content": "hello"}
FINISH = "finish", {"summary": "Done."}


def prepare(study, agents, more="", server=None, models=("small",)):
    tables = "".join(
        f'\n[models.{name}]\napi = "openai"\nname = "{name}"\n'
        f'base_url = "{server.url}"\nretries = 0\n'
        for name in (models if server else ())
    )
    study.write("design.toml", DESIGN.format(agents=json.dumps(agents), more=more) + tables)
    study.write("tasks/greet.toml", TASK)
    return study


def shell(command):
    return "shell", {"command": command}


def playing(*turns):
    """A server's script. A turn is a call, a list of calls, or the text of a reply with none."""

    def script(seen):
        turn = turns[
            min(sum(m["role"] == "assistant" for m in seen.body["messages"]), len(turns) - 1)
        ]
        if isinstance(turn, str):
            return turn
        calls = [
            {
                "id": f"c{n}",
                "type": "function",
                "function": {"name": name, "arguments": _text(given)},
            }
            for n, (name, given) in enumerate(turn if isinstance(turn, list) else [turn])
        ]
        return openai_reply(None, "tool_calls", tool_calls=calls)

    return script


def outcomes(study, stage="pilot"):
    """Each completed trial's metrics, trajectory and findings."""
    with ledger.open(study.folder) as log:
        state = History.read(log.verify()).stage(stage)
        return [
            (
                o.record.metrics,
                *(json.loads(log.verify().blob(o.blobs[n])) for n in ("trajectory", "findings")),
            )
            for name, o in state.outcomes.items()
            if name in state.frozen.trials
        ]


def _text(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)
