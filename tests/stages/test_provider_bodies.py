"""What each provider needs in a request, and the ways in which its replies differ."""

import json

import httpx2
import openai
import pytest
from anthropic.types.message_create_params import MessageCreateParamsNonStreaming
from openai.types.responses.response import IncompleteDetails
from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming
from pydantic import TypeAdapter, ValidationError

from ledger import InputError
from ledger.stages.models.dialects import DIALECTS
from ledger.stages.models.messages import Request
from ledger.stages.models.settings import Model
from tests.model_server import anthropic_reply, ollama_reply, openai_reply, responses_reply
from tests.scripted_streams import OUTPUT, THOUGHT, anthropic_events, stream, tool_use
from tests.stages.test_dialects import CONVERSATION, SCHEMA, decode, drained, encode

AZURE = "https://scripted.openai.azure.com"
PNG = "data:image/png;base64,iVBORw0KGgo="
TOP = [{"token": "yes", "logprob": -0.25}, {"token": "no", "logprob": -1.5}]
TOKENS = [TOP[0] | {"top_logprobs": TOP}]


def picture(url=PNG):
    parts = [{"type": "text", "text": "What?"}, {"type": "image_url", "image_url": {"url": url}}]
    return Request([{"role": "user", "content": parts}])


def sent(api, request, **settings):
    return encode(api, request, **({"base_url": AZURE} if api == "azure" else {}) | settings)


def has_type(kind, body):
    adapter = TypeAdapter(kind)
    return drained(adapter.validate_python(body)) == body


def test_a_responses_request_has_the_sdks_type():
    for request in CONVERSATION, picture():
        body = encode("responses", request, max_tokens=5, params={"logprobs": True})
        assert has_type(ResponseCreateParamsNonStreaming, body)
    assert (body["store"], body["max_output_tokens"]) == (False, 5)
    assert body["include"] == ["message.output_text.logprobs"]
    assert body["input"][0]["content"][1] == {
        "type": "input_image",
        "image_url": PNG,
        "detail": "auto",
    }


@pytest.mark.parametrize(
    ("url", "source"),
    [
        (PNG, {"type": "base64", "media_type": "image/png", "data": "iVBORw0KGgo="}),
        ("https://example.org/a.png", {"type": "url", "url": "https://example.org/a.png"}),
    ],
)
def test_anthropic_gets_an_image_as_its_own_block(url, source):
    body = encode("anthropic", picture(url))
    assert body["messages"][0]["content"][1] == {"type": "image", "source": source}
    assert has_type(MessageCreateParamsNonStreaming, body)


def test_ollama_is_told_to_refuse_a_long_prompt_and_gets_its_options():
    params = {"num_ctx": 8192, "think": False, "options": {"top_k": 3}}
    body = encode("ollama", CONVERSATION, max_tokens=5, temperature=0, params=params)
    assert [body[key] for key in ("truncate", "shift", "stream", "think")] == [False] * 4
    assert body["options"] == {"num_ctx": 8192, "top_k": 3, "num_predict": 5, "temperature": 0}
    assert (body["format"], body["messages"][-1]["tool_name"]) == (SCHEMA, "f")
    assert encode("ollama", picture())["messages"] == [
        {"role": "user", "content": "What?", "images": ["iVBORw0KGgo="]}
    ]
    with pytest.raises(ValueError, match="data URLs"):
        encode("ollama", picture("https://example.org/a.png"))


def test_azure_gets_the_sdks_path_and_key(server):
    root = server.url.removesuffix("/v1")
    server.script = lambda seen: openai_reply("yes")
    with httpx2.Client(trust_env=False) as http:
        sdk = openai.AzureOpenAI(
            api_key="k", azure_endpoint=root, api_version="2024-10-21", http_client=http
        )
        sdk.chat.completions.create(model="my model", messages=[])
    (seen,), azure = server.seen, DIALECTS["azure"]
    model = Model(api="azure", name="my model", base_url=root, api_version="2024-10-21")
    for base in root, f"{root}/openai", f"{root}/openai/deployments/my%20model":
        assert azure.url(base, model) == root + seen.path
    assert azure.headers("k") == {"api-key": seen.headers["api-key"]}
    for base in root, f"{root}/openai/v1":
        unversioned = Model(api="azure", name="m", base_url=base)
        assert azure.url(base, unversioned) == f"{root}/openai/v1/chat/completions"


@pytest.mark.parametrize("api", ["azure", "openai"])
def test_azure_gets_the_limit_by_the_name_that_reasoning_models_take(api):
    body = encode(api, Request.asking("?"), base_url=AZURE, max_tokens=5)
    assert {k: v for k, v in body.items() if "tokens" in k} == {"max_completion_tokens": 5}


@pytest.mark.parametrize(
    ("api", "url", "variable"),
    [
        ("responses", None, "OPENAI_API_KEY"),
        ("responses", AZURE, None),
        ("azure", AZURE, "AZURE_OPENAI_API_KEY"),
        ("azure", "https://openai.azure.com.example.org", None),
        ("ollama", None, None),
    ],
)
def test_only_a_vendors_own_server_gets_its_key_unasked(api, url, variable):
    assert Model(api=api, name="m", base_url=url).key_variable == variable


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"api": "azure"}, "needs a base_url"),
        ({"api": "openai", "api_version": "1"}, "only for"),
        ({"api": "anthropic", "seed_per_repeat": True}, "takes no seed"),
        ({"api": "openai", "seed_per_repeat": True, "params": {"seed": "1"}}, "whole number"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, message):
    with pytest.raises(ValidationError, match=message):
        Model(name="m", **settings)


def test_a_call_cannot_replace_the_input_of_responses():
    with pytest.raises(InputError, match="input cannot be set"):
        encode("responses", Request.asking("?", params={"input": "!"}))


@pytest.mark.parametrize("api", DIALECTS)
@pytest.mark.parametrize("written", ['{"a": "cut', "[1]", '{"a": NaN}', "null", "", " "])
def test_malformed_arguments_are_sent_back_as_an_object(api, written):
    call = {"id": "c", "function": {"name": "f", "arguments": written}}
    reply = decode("openai", openai_reply(None, "tool_calls", tool_calls=[call]))
    assert reply.tool_calls[0].arguments == written
    body = sent(api, Request([reply.message]))
    (turn,) = body["input" if api == "responses" else "messages"]
    if api == "anthropic":
        arguments = turn["content"][0]["input"]
    else:
        arguments = (turn if api == "responses" else turn["tool_calls"][0]["function"])["arguments"]
        arguments = arguments if api == "ollama" else json.loads(arguments)
    assert arguments == ({"malformed_arguments": written} if written.strip() else {})


def test_an_apis_own_malformed_call_is_mended_too():
    cut = stream("anthropic", anthropic_events(tool_use(0, '{"a'), finish="max_tokens"))
    body = encode("anthropic", Request([DIALECTS["anthropic"].decode(cut.body).message]))
    assert body["messages"][0]["content"][0]["input"] == {"malformed_arguments": '{"a'}
    reply = decode("responses", responses_reply([OUTPUT[-1] | {"arguments": "{"}]))
    (item,) = encode("responses", Request([reply.message]))["input"]
    assert json.loads(item["arguments"]) == {"malformed_arguments": "{"}


@pytest.mark.parametrize("api", ["openai", "anthropic", "ollama"])
def test_no_api_is_sent_anothers_blocks(api):
    reply = decode("responses", responses_reply(OUTPUT))
    assert "c2ln" not in json.dumps(encode(api, Request([reply.message])))


def test_reasoning_that_the_server_cannot_look_up_is_not_sent_back():
    reply = decode(
        "responses", responses_reply([THOUGHT | {"encrypted_content": None}, OUTPUT[-1]])
    )
    (item,) = encode("responses", Request([reply.message]))["input"]
    assert (item["call_id"], "id" in item) == ("c", False)


def test_an_empty_text_block_is_not_sent_back_to_anthropic():
    use = {"type": "tool_use", "id": "c", "name": "f", "input": {}}
    reply = decode("anthropic", anthropic_reply([{"type": "text", "text": ""}, use]))
    assert encode("anthropic", Request([reply.message]))["messages"][0]["content"] == [use]


def test_a_call_with_no_id_gets_one():
    calls = [{"id": "", "function": {"name": name, "arguments": "{}"}} for name in "fg"]
    reply = decode("openai", openai_reply(None, tool_calls=calls))
    assert [call["id"] for call in reply.message["tool_calls"]] == ["call_0", "call_1"]


def test_geminis_thinking_counts_as_output_from_version_2():
    usage = {"prompt_tokens": 10, "completion_tokens": 3, "total_tokens": 513}
    body = json.dumps(openai_reply("yes") | {"usage": usage}).encode()
    counts = [DIALECTS.at("openai", {"openai": n}).decode(body).output_tokens for n in (1, 2)]
    assert counts == [3, 503]


def test_geminis_filter_is_a_refusal_though_it_sends_no_message():
    body = {"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]}
    assert decode("openai", body).finish == "refused"


def test_each_way_in_which_a_response_is_incomplete_is_understood():
    (reasons, _) = IncompleteDetails.model_fields["reason"].annotation.__args__
    for reason in reasons.__args__:
        body = responses_reply([THOUGHT], "incomplete", incomplete_details={"reason": reason})
        expected = "refused" if reason == "content_filter" else "truncated"
        assert decode("responses", body).finish == expected


def test_commentary_is_no_part_of_a_final_answer():
    (aside,), (answer,) = (responses_reply(text)["output"] for text in ("Let me see.", "yes"))
    output = [aside | {"phase": "commentary"}, answer | {"phase": "final_answer"}]
    assert decode("responses", responses_reply(output)).text == "yes"


def test_logprobs_have_one_shape_for_every_api():
    given = [TOKENS[0] | {"bytes": [121, 101, 115]}]
    chat, response = openai_reply("yes"), responses_reply("yes")
    assert decode("openai", chat).logprobs is None
    chat["choices"][0]["logprobs"] = {"content": given}
    response["output"][0]["content"][0]["logprobs"] = given
    bodies = {
        "openai": chat,
        "responses": response,
        "ollama": ollama_reply("yes") | {"logprobs": given},
    }
    assert [decode(api, body).logprobs for api, body in bodies.items()] == [TOKENS] * 3
