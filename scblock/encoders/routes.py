"""How a sentence-transformers model reads a query and a document: the prompt, and the route through a Router."""

import re
from contextlib import suppress
from typing import Any

QUERY, DOCUMENT = 0, 1
"""Roles, as indices into a model's prompts and tasks. Only the products of a retrieval method are documents."""


def get_prompts(model: Any, name: str) -> list[str]:
    """The prefix of each role's texts."""
    prompts = {kind: text for kind, text in model.prompts.items() if text}
    if not prompts and re.search(r"(^|[-/_])e5-(small|base|large)(-v\d)?/?$", name):  # not in their config files
        prompts = {"query": "query: ", "document": "passage: "}
    default = prompts.get(model.default_prompt_name, "")
    return [default or prompts.get("query", ""), prompts.get("document", prompts.get("passage", default))]


def _is_router(module: Any) -> bool:
    return hasattr(module, "sub_modules")


def get_tasks(model: Any) -> list[str | None]:
    """The Router task of each role. None selects the default route, or stands for a model with no Router."""
    routers = [module for module in model if _is_router(module)]

    def find_task(task: str) -> str | None:
        with suppress(ValueError):
            return task if [router._resolve_route(task, "text") for router in routers] else None
        return None

    return [find_task("query"), find_task("document")]


def get_input_module(model: Any, task: str | None) -> Any:
    """The module that tokenizes and embeds the texts of `task`."""
    module = model[0]
    return module.sub_modules[module._resolve_route(task, "text")][0] if _is_router(module) else module


def is_transformer(model: Any) -> bool:
    """Whether both roles are read by a transformer."""
    return all(hasattr(get_input_module(model, task), "auto_model") for task in get_tasks(model))
