"""Items that carry chat messages or images, sent to a scripted server."""

import base64
import json

import pytest

from tests.tables import parquet, png

CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Name a {{ prime }}."},
    {"role": "assistant", "content": "Seven."},
    {"role": "user", "content": "Double it."},
]


def design(study, server, protocol, rows, file="items.jsonl", api="openai", top="", items=""):
    study.write(
        "design.toml",
        f'stage = "s"\n{top}\n[items]\nfile = "{file}"\n{items}\n'
        f'[protocol]\nkind = "prompt"\n{protocol}\n'
        f'[models.m]\napi = "{api}"\nname = "scripted"\nbase_url = "{server.url}"\n',
    )
    rows = [{"target": "OK"} | row for row in rows]
    lines = "\n".join(map(json.dumps, rows)) if file.endswith("jsonl") else None
    study.write(file, lines or parquet(rows))
    study.write("ask.j2", "Which?")


def run(study):
    study.ledger("freeze", "design.toml")
    study.ledger("run", "s")


def part(number):
    url = "data:image/png;base64," + base64.b64encode(png(number)).decode()
    return {"type": "image_url", "image_url": {"url": url}}


def asking(*numbers):
    return [{"role": "user", "content": [*map(part, numbers), {"type": "text", "text": "Which?"}]}]


@pytest.mark.parametrize(
    ("file", "chat"),
    [("items.jsonl", CHAT), ("items.jsonl", json.dumps(CHAT)), ("items.parquet", CHAT)],
)
def test_messages_are_sent_as_they_are(study, server, file, chat):
    design(study, server, 'messages = "chat"', [{"chat": chat}], file)
    run(study)
    assert [seen.body["messages"] for seen in server.seen] == [CHAT]


def test_templates_add_a_system_prompt_and_a_last_turn(study, server):
    protocol = 'messages = "chat"\ntemplate = "ask.j2"\nsystem = "ask.j2"'
    design(study, server, protocol, [{"chat": CHAT[:3]}])
    run(study)
    assert server.seen[0].body["messages"] == [
        {"role": "system", "content": "Which?\n\nBe brief."},
        *CHAT[1:3],
        {"role": "user", "content": "Which?"},
    ]


def test_an_image_is_frozen_and_only_its_own_item_depends_on_it(study, server):
    rows = [{"pic": "img/1.png"}, {"pic": ["img/2.png", "img\\1.png"]}, {"pic": None}]
    design(study, server, 'template = "ask.j2"\nimages = "pic"', rows)
    first, second = (study.write(f"img/{n}.png", png(n)) for n in (1, 2))
    study.ledger("freeze", "design.toml")
    first.unlink()
    study.ledger("run", "s")
    sent = [seen.body["messages"] for seen in server.seen]
    expected = [asking(1), asking(2, 1), [{"role": "user", "content": "Which?"}]]
    assert sorted(sent, key=str) == sorted(expected, key=str)
    first.write_bytes(png(1))
    second.write_bytes(png(3))
    study.ledger("amend", "design.toml", "--reason", "a sharper picture")
    study.ledger("run", "s")
    assert [seen.body["messages"] for seen in server.seen[3:]] == [asking(3, 1)]
    study.ledger("verify")
    study.ledger("replay", "s")


def test_a_message_may_name_an_image(study, server):
    content = [{"type": "image_url", "image_url": "1.png"}, {"type": "text", "text": "Which?"}]
    design(study, server, 'messages = "chat"', [{"chat": [{"role": "user", "content": content}]}])
    study.write("1.png", png(1))
    run(study)
    assert server.seen[0].body["messages"] == asking(1)


def test_embedded_images_are_frozen_for_the_sample_only_and_sealed_with_their_file(study, server):
    rows = [{"pic": {"bytes": png(n), "path": "x.png"}} for n in range(1, 6)]
    settings = {"top": 'withheld = ["a.parquet"]', "items": "sample = 1"}
    design(study, server, 'template = "ask.j2"\nimages = "pic"', rows, "a.parquet", **settings)
    run(study)
    (trial,) = study.ledger("trials", "s", "--json").json["trials"]
    number = int(trial["item"].removeprefix("a.parquet:"))
    assert server.seen[0].body["messages"] == asking(number)
    files = json.loads((study / "frozen/s/manifest.json").read_text())["files"]
    assert set(files) == {"a.parquet", "ask.j2", f"a.parquet.files/{number}-1.png"}
    with study.database() as db:
        stored = db.serialize()
    assert png(number) not in stored
    assert base64.b64encode(png(number)) not in stored


@pytest.mark.parametrize("api", ["openai", "anthropic", "responses", "ollama"])
def test_check_and_trials_show_an_image_s_size_and_not_its_bytes(study, server, api):
    rows = [{"pic": part(1)["image_url"]["url"]}]
    design(study, server, 'template = "ask.j2"\nimages = "pic"', rows, api=api)
    assert "[user] [image/png, 48 bytes]" in study.ledger("check", "design.toml").out
    run(study)
    (trial,) = study.ledger("trials", "s", "--json", "--items", "--replies").json["trials"]
    assert trial["pic"] == "[image/png, 48 bytes]"
    assert trial["prompt"] == f"[image{'' if api == 'ollama' else '/png'}, 48 bytes]\nWhich?"


def test_check_warns_of_embedded_images_that_no_prompt_has(study, server):
    design(study, server, 'template = "ask.j2"', [{"pic": png(1)}], "a.parquet")
    assert "is `images` set?" in str(
        study.ledger("check", "design.toml", "--json").json["warnings"]
    )


def test_a_python_trial_opens_an_embedded_image_by_its_cell(study):
    study.edit("design.toml", "items.csv", "items.parquet")
    study.write("items.parquet", parquet([{"id": "a", "topic": "t", "pic": png(7)}]))
    study.write(
        "trial.py",
        'def run(item, condition, trial): return {"score": open(item["pic"], "rb").read()[-1]}',
    )
    study.ledger("freeze", "design.toml")
    study.ledger("run", "pilot")
    assert [t["score"] for t in study.ledger("trials", "pilot", "--json").json["trials"]] == [7, 7]


@pytest.mark.parametrize(
    ("protocol", "cell", "message"),
    [
        ("", "", "the key 'template' is required, unless `messages` names a column"),
        ('messages = "xs"', "", "item 'items.jsonl:1': it has no column 'xs'; did you mean 'x'?"),
        ('messages = "x"', "Hello", "x: expected a list of messages, found 'Hello'"),
        ('messages = "x"', [{"from": "human"}], "x[1]: expected a message with a role and content"),
        ('messages = "x"', [{"role": "User", "content": ""}], "did you mean 'user'?"),
        ('messages = "x"', CHAT[:3], "its last message is the assistant's"),
        (
            'template = "ask.j2"\nimages = "xs"',
            "",
            "protocol.images: the items have no column 'xs'",
        ),
        ('template = "ask.j2"\nimages = "x"', "no.png", "an image: no.png does not exist"),
        ('template = "ask.j2"\nimages = "x"', "plan.md", "plan.md is not a PNG, JPEG, GIF or WebP"),
        ('template = "ask.j2"\nimages = "x"', "https://a.invalid/1.png", "cannot be frozen; save"),
    ],
)
def test_what_cannot_be_sent_is_refused_at_the_freeze(study, server, protocol, cell, message):
    design(study, server, protocol, [{"x": cell}])
    assert message in study.ledger("freeze", "design.toml", status=2).err
