"""Brings each real agent to an idle prompt against the mock model, as its user would have set it up.

Everything is a file in the scratch home or a variable, so the catalog's own commands work unchanged. Hooks are the
host's job and are not set up here.
"""

import hashlib
import json
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from support import paths
from support.releases import RELEASES
from support.sandbox import SYSTEM_PATH, Sandbox

Env = dict[str, str]
# Beside `mock`, for an agent that takes only the models in its settings.
OTHER_MODEL = "mock-other"


@dataclass(frozen=True)
class Setting:
    home: Path
    url: str
    trusted: Sequence[Path]

    def write(self, name: str, content: str | dict[str, object]) -> None:
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")


def claude(setting: Setting) -> Env:
    projects = {str(folder): {"hasTrustDialogAccepted": True} for folder in setting.trusted}
    answered = {"hasCompletedOnboarding": True, "hasSeenAutoDefaultNudge": True}
    setting.write(".claude.json", {**answered, "projects": projects})
    # Left to itself it runs tools without asking.
    setting.write(".claude/settings.json", {"permissions": {"defaultMode": "default"}})
    return {
        "ANTHROPIC_BASE_URL": setting.url,
        "ANTHROPIC_AUTH_TOKEN": "dummy",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
    }


def codex(setting: Setting) -> Env:
    lines = [
        # The default model offers no plain shell tool for MOCK_TOOL to call.
        'model = "mock"',
        'model_provider = "mock"',
        "check_for_update_on_startup = false",
        # Its sandbox puts a `.git` in each folder that it may write to. In /tmp, other tests' agents would find it.
        "sandbox_workspace_write.exclude_slash_tmp = true",
        "[model_providers.mock]",
        'name = "mock"',
        f'base_url = "{setting.url}/v1"',
        'wire_api = "responses"',
        'env_key = "MOCK_API_KEY"',
        *(f'[projects.{json.dumps(str(folder))}]\ntrust_level = "trusted"' for folder in setting.trusted),
    ]
    setting.write(".codex/config.toml", "\n".join(lines) + "\n")
    # Left to itself, the ACP adapter has a model review commands in place of the user.
    return {"MOCK_API_KEY": "dummy", "INITIAL_AGENT_MODE": "read-only"}


def gemini(setting: Setting) -> Env:
    setting.write(
        ".gemini/settings.json",
        {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "model": {"name": "gemini-2.5-flash"},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "privacy": {"usageStatisticsEnabled": False},
        },
    )
    setting.write(".gemini/trustedFolders.json", {str(folder): "TRUST_FOLDER" for folder in setting.trusted})
    return {"GEMINI_API_KEY": "dummy", "GOOGLE_GEMINI_BASE_URL": setting.url}


def opencode_config(setting: Setting) -> dict[str, object]:
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{setting.url}/v1", "apiKey": "dummy"},
        "models": {"mock": {}, OTHER_MODEL: {}},
    }
    asks = {"bash": "ask", "edit": "ask"}
    return {"autoupdate": False, "model": "mock/mock", "permission": asks, "provider": {"mock": provider}}


def opencode(setting: Setting) -> Env:
    plugin_package = paths.existing(paths.TOOLS / "opencode-config", ".ci/tools all-agents")
    shutil.copytree(plugin_package, setting.home / ".config/opencode", symlinks=True, dirs_exist_ok=True)
    setting.write(".config/opencode/opencode.json", opencode_config(setting))
    return {"OPENCODE_DISABLE_MODELS_FETCH": "1"}


def pi(setting: Setting) -> Env:
    provider = {"baseUrl": f"{setting.url}/v1", "api": "openai-completions", "apiKey": "dummy"}
    setting.write(".pi/agent/models.json", {"providers": {"mock": {**provider, "models": [{"id": "mock"}]}}})
    setting.write(".pi/agent/settings.json", {"defaultProvider": "mock", "defaultModel": "mock"})
    setting.write(".pi/agent/trust.json", {str(folder): True for folder in setting.trusted})
    return {"PI_OFFLINE": "1"}


def copilot(setting: Setting) -> Env:
    setting.write(".copilot/config.json", {"trustedFolders": [str(folder) for folder in setting.trusted]})
    return {
        "COPILOT_PROVIDER_BASE_URL": f"{setting.url}/v1",
        "COPILOT_MODEL": "mock",
        "COPILOT_OFFLINE": "true",
        "COPILOT_AUTO_UPDATE": "false",
    }


def qwen(setting: Setting) -> Env:
    setting.write(
        ".qwen/settings.json",
        {
            "security": {"auth": {"selectedType": "openai"}},
            "general": {"enableAutoUpdate": False},
            "privacy": {"usageStatisticsEnabled": False},
            "tools": {"approvalMode": "default"},
        },
    )
    return {"OPENAI_BASE_URL": f"{setting.url}/v1", "OPENAI_API_KEY": "dummy", "OPENAI_MODEL": "mock"}


def grok(setting: Setting) -> Env:
    endpoint = f'base_url = "{setting.url}/v1"\nenv_key = "MOCK_API_KEY"\ncontext_window = 200000'
    lines = [
        "[models]",
        'default = "mock"',
        *(f'[model.{model}]\nmodel = "{model}"\n{endpoint}' for model in ("mock", OTHER_MODEL)),
        # Left to itself it takes `touch` for harmless.
        "[permission]",
        'ask = ["Bash(touch *)"]',
    ]
    setting.write(".grok/config.toml", "\n".join(lines) + "\n")
    return {"MOCK_API_KEY": "dummy", "GROK_DISABLE_AUTOUPDATER": "1"}


def kimi(setting: Setting) -> Env:
    lines = [
        'default_model = "mock"',
        f'providers.mock = {{ type = "openai", base_url = "{setting.url}/v1", api_key = "dummy" }}',
        *(
            f'models.{model} = {{ provider = "mock", model = "{model}", max_context_size = 200000 }}'
            for model in ("mock", OTHER_MODEL)
        ),
    ]
    setting.write(".kimi-code/config.toml", "\n".join(lines) + "\n")
    for folder in setting.trusted:
        key = f"wd_{folder.name}_{hashlib.sha256(bytes(folder)).hexdigest()[:12]}"
        setting.write(f".kimi-code/workspace-trust/{key}", {"root": str(folder), "trustedAt": 1})
    return {"KIMI_DISABLE_TELEMETRY": "1", "KIMI_CODE_NO_AUTO_UPDATE": "1"}


def cline(setting: Setting) -> Env:
    provider = {"provider": "openai-compatible", "apiKey": "dummy", "model": "mock", "baseUrl": f"{setting.url}/v1"}
    entry = {"settings": provider, "updatedAt": "2026-01-01T00:00:00.000Z", "tokenSource": "manual"}
    setting.write(
        ".cline/data/settings/providers.json",
        {"version": 1, "lastUsedProvider": "openai-compatible", "providers": {"openai-compatible": entry}},
    )
    # Over ACP it asks for a login unless these are set too.
    login = {"CLINE_API_KEY": "dummy", "CLINE_PROVIDER": "openai-compatible", "CLINE_MODEL": "mock"}
    return {"CLINE_NO_AUTO_UPDATE": "1", **login}


def kilo(setting: Setting) -> Env:
    setting.write(".config/kilo/kilo.json", opencode_config(setting))
    return {"KILO_DISABLE_MODELS_FETCH": "1", "KILO_TELEMETRY_LEVEL": "off"}


def mastracode(setting: Setting) -> Env:
    provider = {"name": "mock", "url": f"{setting.url}/v1", "apiKey": "dummy", "models": ["mock", OTHER_MODEL]}
    memory = dict.fromkeys(("observerModelOverride", "reflectorModelOverride"), "mock/mock")
    setting.write(
        ".local/share/mastracode/settings.json",
        {
            "onboarding": {"completedAt": "2026-01-01T00:00:00Z", "version": 99},
            "preferences": {"yolo": False},
            "customProviders": [provider],
            "models": {"modeDefaults": dict.fromkeys(("build", "plan", "fast"), "mock/mock"), **memory},
        },
    )
    return {}


def vibe(setting: Setting) -> Env:
    lines = [
        'active_model = "mock"',
        "enable_telemetry = false",
        "enable_update_checks = false",
        f'providers = [{{ name = "mock", api_base = "{setting.url}/v1", api_key_env_var = "MOCK_API_KEY" }}]',
        *(f'[[models]]\nname = "{model}"\nprovider = "mock"\nalias = "{model}"' for model in ("mock", OTHER_MODEL)),
    ]
    setting.write(".vibe/config.toml", "\n".join(lines) + "\n")
    return {"MOCK_API_KEY": "dummy"}


def hermes(setting: Setting) -> Env:
    model = {"provider": "custom", "default": "mock", "base_url": f"{setting.url}/v1", "api_key": "dummy"}
    config = {
        "model": model | {"context_length": 200000},
        "approvals": {"mode": "manual"},
        # Every few turns it would have the model review the conversation in the background.
        "skills": {"creation_nudge_interval": 0},
        "memory": {"nudge_interval": 0},
        # It would download this scanner.
        "security": {"tirith_enabled": False},
    }
    # JSON is YAML too.
    setting.write(".hermes/config.yaml", config)
    return {}


def openhands(setting: Setting) -> Env:
    llm = {"model": "openai/mock", "base_url": f"{setting.url}/v1", "api_key": "dummy", "usage_id": "agent"}
    setting.write(".openhands/agent_settings.json", {"kind": "Agent", "llm": llm})
    return {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "OPENHANDS_SUPPRESS_BANNER": "1"}


SETUPS: dict[str, Callable[[Setting], Env]] = {
    setup.__name__: setup
    for setup in (
        *(claude, codex, gemini, opencode, pi, copilot, qwen, grok, kimi),
        *(cline, kilo, mastracode, vibe, hermes, openhands),
    )
}


def set_up(name: str, sandbox: Sandbox, model_url: str, trusted: Sequence[Path] | None = None) -> Env:
    """Writes the agent's files into the sandbox's home, and returns the `env` to launch it with.

    `trusted` lists the folders whose trust question is already answered. By default that is the project folder.
    """
    setting = Setting(sandbox.home, model_url, [sandbox.project] if trusted is None else trusted)
    release = RELEASES[name]
    path = f"{release.program().parent}:{paths.node().parent}:{SYSTEM_PATH}"
    return {"PATH": path, **SETUPS[release.agent_id](setting)}
