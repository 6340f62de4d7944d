"""Choosing the adapter. An SDK takes seconds to import, so only the chosen one is."""

import httpx2

from sayso.config import ConfigError, Settings
from sayso.models.conversation import Model

USUAL_KEY_VARIABLES = {"anthropic": "ANTHROPIC_API_KEY", "openai": "OPENAI_API_KEY"}


def connect(settings: Settings) -> Model:
    """The configured model, which threads may share. Nothing is sent until its first reply is asked for."""
    config = settings.config.model
    key = _key(settings)
    if config.base_url:
        _check_address(config.base_url)
    match config.provider:
        case "anthropic":
            from sayso.models.anthropic_messages import AnthropicMessages

            return AnthropicMessages(config, key)
        case "openai":
            from sayso.models.openai_responses import OpenAIResponses

            return OpenAIResponses(config, key)
        case "openai-compatible":
            from sayso.models.chat_completions import ChatCompletions

            return ChatCompletions(config, key)


def key_variable(settings: Settings) -> str | None:
    """The variable that holds the model's key. A compatible server gets none that was not named for it."""
    config = settings.config.model
    return config.api_key_env or USUAL_KEY_VARIABLES.get(config.provider)


def _key(settings: Settings) -> str:
    variable = key_variable(settings)
    if variable is None:
        return ""
    key = settings.require(variable, f"the {settings.config.model.provider} model provider")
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
