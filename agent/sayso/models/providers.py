"""Choosing the adapter. An SDK takes seconds to import, so only the chosen one is."""

import httpx2

from sayso.config import ConfigError, Settings
from sayso.config.schema import ModelConfig
from sayso.config.variables import expand_variables
from sayso.models.conversation import Model

USUAL_KEY_VARIABLES = {"anthropic": "ANTHROPIC_API_KEY", "openai": "OPENAI_API_KEY"}


def connect(settings: Settings) -> Model | None:
    """The configured model, which threads may share. Nothing is sent until its first reply is asked for."""
    if not (config := settings.config.model):
        return None
    key = _key(settings, config)
    headers = {
        name: expand_variables(value, settings, f"model.headers.{name}").strip()
        for name, value in config.headers.items()
    }
    if config.base_url:
        _check_address(config.base_url)
    match config.provider:
        case "anthropic":
            from sayso.models.anthropic_messages import AnthropicMessages

            return AnthropicMessages(config, key, headers)
        case "openai":
            from sayso.models.openai_responses import OpenAIResponses

            return OpenAIResponses(config, key, headers)
        case "openai-compatible":
            from sayso.models.chat_completions import ChatCompletions

            return ChatCompletions(config, key, headers)


def _key(settings: Settings, config: ModelConfig) -> str:
    """A compatible server gets no key that was not named for it."""
    variable = config.api_key_env or USUAL_KEY_VARIABLES.get(config.provider)
    if variable is None:
        return ""
    key = settings.require(variable, f"the {config.provider} model provider")
    if not (key.isascii() and key.isprintable()):
        raise ConfigError(f"{variable} holds a line break or a character that no key has. Copy it again.")
    return key


def _check_address(base_url: str) -> None:
    try:
        url = httpx2.URL(base_url)
        usable = bool(url.host) and (url.port or 0) < 2**16
    except (httpx2.InvalidURL, UnicodeError):
        usable = False
    if not usable:
        raise ConfigError('model.base_url is not an address. Write one like "http://127.0.0.1:11434/v1".')
