"""Chooses the grammar that a request's draft is held to."""

from hive.core.records import Request
from hive.engine.chat import Chat
from hive.engine.copying import Copying
from hive.engine.grammar import any_of, literal, of_schema
from hive.engine.guide import Grammar


def grammar_for(request: Request, chat: Chat) -> Grammar | None:
    if request.dictated is not None or not request.max_tokens:
        return None
    if request.choices:
        return Grammar(f"start: {any_of(list(map(literal, request.choices)))}")
    if request.tools:
        form = chat.template.form_for(request.tools)
        return Grammar(form.grammar(request.tools, request.tool_choice, chat.terminals))
    if request.schema is None:
        return None
    if request.source is None:
        return Grammar(f"start: {of_schema(request.schema)}")
    copying = Copying(request.schema, request.source)
    return Grammar(copying.grammar(), copying.repeats)
