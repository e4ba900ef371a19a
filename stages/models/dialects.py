"""Every version of each API's dialect, by the value of `api` that names it."""

from ledger.stages.components import Components
from ledger.stages.models.anthropic import Anthropic, Anthropic2
from ledger.stages.models.dialect import Dialect as Dialect
from ledger.stages.models.ollama import Ollama
from ledger.stages.models.openai import Azure, OpenAI, OpenAI2
from ledger.stages.models.responses import Responses

DIALECTS = Components[Dialect](
    {
        "openai": [OpenAI(), OpenAI2()],
        "anthropic": [Anthropic(), Anthropic2()],
        "responses": [Responses()],
        "azure": [Azure()],
        "ollama": [Ollama()],
    }
)
