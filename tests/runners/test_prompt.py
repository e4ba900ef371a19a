"""The prompt protocol, against a scripted server."""


def test_a_prompt_stage_runs_verifies_and_replays_with_no_server(prompted, server):
    assert prompted.ledger("check", "design.toml", "--json").json["calls"] == 32
    assert server.seen == []
    prompted.ledger("freeze", "design.toml")
    prompted.ledger("run", "pilot")
    assert len(server.seen) == 32
    server.stop()
    analysis = prompted.analysis()
    assert (analysis["hypotheses"][0]["estimate"], analysis["models"][0]["input_tokens"]) == (
        1,
        320,
    )
    assert prompted.ledger("replay", "pilot", "--json").json["trials"] == 32
