"""Find the model function in a file of R code."""

from dataclasses import field

from nlmeval.base import spelling
from nlmeval.base.errors import InputError, listing, near_miss
from nlmeval.base.immutable import immutable
from nlmeval.formats.r_syntax import parse_r
from nlmeval.formats.source import Source
from nlmeval.formats.syntax import Call, Name, Node, calls, walk

_SETTINGS = ("addProp", "covsInterpolation")  # the options of rxode2 and nlmixr2 that change what a model means
_SAVE_THE_RESULT = "in R, save the final model with `dput(as.function(MODEL), FILE)`, and import that file."


@immutable
class Definition:
    """A model function: the statements of its two blocks, and the values that it assigns beside them."""

    name: str
    line: int
    ini: list[Node] = field(default_factory=list)
    model: list[Node] = field(default_factory=list)
    metadata: dict[str, Node] = field(default_factory=dict)
    settings: dict[str, list[Node]] = field(default_factory=dict)  # each value that the script gives to an option


def find_definition(source: Source, wanted: str | None) -> Definition:
    """Return the function that is asked for, or the only one, or else the one that is named like the file."""
    script = parse_r(source, source.text)
    functions = _model_functions(source, script)
    if not functions:
        raise _no_function(source, script)
    names = list(functions)
    name = wanted or (names[0] if len(names) == 1 else source.path.stem)
    if wanted and wanted not in functions:
        raise source.error(0, f"has no model function named {wanted}.", near_miss(wanted, names))
    if name not in functions:
        options = {"function": names[0], "out": source.path.with_name(f"{names[0]}.yaml")}
        command = spelling.shell_command("import-nlmixr2", str(source.path), options=options)
        raise source.error(0, f"defines several models: {listing(names, most=20)}.", f"choose one, as in `{command}`.")
    if len(functions[name]) > 1:
        raise source.error(functions[name][1].line, f"defines {name} for a second time.", "keep one definition.")
    function = functions[name][0]
    _check_later_changes(source, script, name, function, was_asked_for=bool(wanted))
    definition = _definition(source, name, function)
    arguments = [pair for node in walk(script) if isinstance(node, Call) for pair in node.named_arguments]
    if interpolation := definition.metadata.get("covsInterpolation"):  # rxSolve() looks for its options there too
        arguments.append(("covsInterpolation", interpolation))
    for keyword, value in arguments:
        if (setting := keyword.removeprefix("rxode2.")) in _SETTINGS:
            definition.settings.setdefault(setting, []).append(value)
    return definition


def _no_function(source: Source, script: Call) -> InputError:
    wanted = "`name <- function() { ini({...}); model({...}) }`"
    if changes := calls(script, "ini", "model", "readModelDb", "modellib"):
        fault = "makes its model from another, or outside a function, which takes R."
        return source.error(changes[0].line, fault, _SAVE_THE_RESULT)
    if of_mrgsolve := calls(script, "mcode", "mcode_cache", "mread", "mread_cache"):
        return source.error(of_mrgsolve[0].line, "is a script for mrgsolve.", "give the model's code, as a .cpp file.")
    if plain := calls(script, "rxode2", "RxODE", "rxode"):
        fault = f"has a model in `{plain[0].function}()`, which does not state its random effects or residual error."
        return source.error(plain[0].line, fault, f"write it as {wanted}.")
    return source.error(0, "has no function with a `model({...})` block.", f"give a file with {wanted}.")


def _block_of(statement: Node, name: str) -> tuple[Node, ...] | None:
    match statement:
        case Call(function, (Call("{", statements),)) if function == name:
            return statements
    return None


def _body(function: Call) -> tuple[Node, ...]:
    body = function.arguments[0]
    return body.arguments if isinstance(body, Call) and body.function == "{" else (body,)


def _model_functions(source: Source, script: Call) -> dict[str, list[Call]]:
    """Find the functions with a model block, by the name that each is assigned to, or else by the file's."""
    names = {}
    for assignment in calls(script, "="):
        match assignment.arguments:
            case Name(name), Call("function") as function:
                names[id(function)] = name
    functions: dict[str, list[Call]] = {}
    for function in calls(script, "function"):
        if any(_block_of(statement, "model") is not None for statement in _body(function)):
            functions.setdefault(names.get(id(function), source.path.stem), []).append(function)
    return functions


def _check_later_changes(source: Source, script: Call, name: str, function: Call, was_asked_for: bool) -> None:
    """Refuse a script that changes its model by piping, unless the user asked for the function as it first was."""
    for statement in script.arguments:
        changes = calls(statement, "ini", "model", "update")
        is_definition = any(node is function for node in walk(statement))
        match statement:
            case Call("=", (Name(target), value)) if target == name and value is not function:
                source.refuse(statement.line, f"{name} is assigned again", _SAVE_THE_RESULT)
            case _ if is_definition and calls(statement, "|>"):
                source.refuse(statement.line, "the model is piped on", _SAVE_THE_RESULT)
            case _ if changes and not calls(statement, "function") and was_asked_for:
                source.note(f"Only the function {name} was read. What line {statement.line} changes was not applied.")
            case _ if changes and not calls(statement, "function"):
                source.refuse(statement.line, f"`{changes[0].function}()` changes a model", _SAVE_THE_RESULT)
                source.advise(f"{spelling.option('function', name)} imports {name} without such changes.")
            case _ if calls(statement, "nlmixr", "nlmixr2"):
                source.note(
                    f"The model has the values in `ini`, not the estimates of the fit on line {statement.line}. For "
                    f"those, {_SAVE_THE_RESULT.replace('MODEL', 'fit$ui')}"
                )


def _definition(source: Source, name: str, function: Call) -> Definition:
    definition = Definition(name, function.line)
    for statement in _body(function):
        ini = _block_of(statement, "ini")
        model = _block_of(statement, "model")
        match statement:
            case _ if ini is not None and not definition.ini:
                definition.ini.extend(ini)
            case _ if model is not None and not definition.model:
                definition.model.extend(model)
            case Call("=", (Name(key), value)) if not calls(value, "ini", "model"):
                definition.metadata[key] = value
            case _:
                source.refuse(statement.line, "a statement beside the function's one `ini` and one `model` block")
    return definition
