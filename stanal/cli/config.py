"""stanal.toml: options that are said once, and that every command then takes as its defaults."""

import os
import sys
import tomllib
from collections.abc import Collection
from copy import copy
from difflib import get_close_matches
from importlib import import_module
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from stanal.errors import InputError
from stanal.messages import listed, log, messages_shown, new_remarks_only

NAME = "stanal.toml"
_HEADER = "# stanal's commands take these options as their defaults. Paths start at this file.\n"
_NOT_FOR_STUDIES = ("batch", "strategy", "goal")  # there they mean something else
# A model file knows how to read new data, and these would be about other rows.
_OF_THE_DATA = (
    *("labels", "vectors", "coder", "coder_per_file", "columns", "encoding"),
    *("id", "text", "label", "domain", "domain_per_file"),
)
_SIDE = ("guess", "confidence", "predictor")


class Command(click.Command):
    """A command that takes defaults from the file, and refuses an option with two values."""

    def parse_args(self, context: click.Context, arguments: list[str]) -> list[str]:
        """Parse them first as if each option could repeat, since click would keep only the last."""
        single = [copy(p) for p in self.params if isinstance(p, click.Option) and not p.multiple]
        for option in single:
            option.multiple = True
        others = [p for p in self.params if isinstance(p, click.Option) and p.multiple]
        lenient = click.Context(self, resilient_parsing=True)
        parser = click.Command(None, params=[*single, *others]).make_parser(lenient)
        given = parser.parse_args(list(arguments))[0]
        for option in single:
            if len(values := dict.fromkeys(given.get(str(option.name), ()))) > 1:
                raise click.UsageError(
                    f"{option.opts[0]} takes one value, but is given {listed(values)}. Keep one.",
                    context,
                )
        return super().parse_args(context, arguments)

    def invoke(self, context: click.Context) -> Any:
        if context.obj:  # the process is the command's own
            _import_cmdstanpy_alone()
        verbose, data = context.params.pop("verbose"), context.params["data"]
        with messages_shown(verbose=True) if verbose else new_remarks_only(data, _others(context)):
            self._settle(context)
            try:
                return super().invoke(context)
            except InputError as error:
                if path := _for_other_data(context):
                    raise InputError(
                        f"{error} Options were also read from {path}, which is for other data. "
                        "Give --config '' to set it aside."
                    ) from error
                raise

    def _settle(self, context: click.Context) -> None:
        """Set aside those of the file's options that do not go with what was typed."""
        if path := context.meta.get(NAME):
            stored = context.default_map or {}
            source = {name: context.get_parameter_source(name) for name in stored}
            typed = {name for name in stored if source[name] is not ParameterSource.DEFAULT_MAP}
            unused = _not_for_a_model(context) - typed if "model_file" in context.params else set()
            context.params = {k: v for k, v in context.params.items() if k not in unused}
            if "features" in stored.keys() - typed and _needs_other_features(context):
                context.params["features"], unused = None, unused | {"features"}
            if _typed_model(context) not in (None, "logistic"):  # no other has side columns
                unused |= (side := stored.keys() - typed & {*_SIDE})
                context.params |= dict.fromkeys(side, ())
            if "versus" in stored.keys() - typed and _is_typed(context, "by"):
                context.params["versus"], unused = None, unused | {"versus"}
            if "format" in stored.keys() - typed and str(context.params["out"]).endswith(".html"):
                context.params["format"], unused = None, unused | {"format"}
            rival = {"select": "strategy", "serve": "audit"}.get(str(self.name))
            if (
                "find" in stored.keys() - typed
                and rival
                and _is_typed(context, rival)
                and context.params[rival]
            ):
                context.params["find"], unused = None, unused | {"find"}
            is_alone = len(context.params.get("team", ())) < 2 and self.name != "serve"
            if "overlap" in stored.keys() - typed and is_alone:
                context.params["overlap"], unused = 0.0, unused | {"overlap"}
            keys = {p.name: key for key, p in _by_key(self).items() if p.name in stored}

            def named(wanted: Collection) -> str:
                return ", ".join(key for name, key in keys.items() if name in wanted)

            replaced = typed - {"settings"}
            if (
                not (taken := named(keys.keys() - replaced - unused))
                and "model_file" in context.params
            ):
                return
            said = [f"Read options from {path}: {taken or 'none'}."]
            said += [f"What you typed replaces its {named(replaced)}."] * bool(replaced)
            said += [f"Not used here: its {named(unused)}."] * bool(named(unused - {"settings"}))
            log.remark(" ".join(said))


def _for_other_data(context: click.Context) -> Path | None:
    """Give the file of options, if it names data and other data were typed for a job."""
    is_job = "model_file" not in context.params and "data" in (context.default_map or {})
    return context.meta[NAME] if is_job and not _has_its_data(context) else None


def _has_its_data(context: click.Context) -> bool:
    options = context.default_map or {}, context.params
    in_file, given = ({Path(each).resolve() for each in o.get("data", ())} for o in options)
    return in_file == given


def _others(context: click.Context) -> list[Path]:
    """List the files beside the data that a command may remark on."""
    named = (
        *context.params.get("labels", ()),
        context.params.get("codebook"),
        context.meta.get(NAME),
    )
    return [file for path in filter(None, named) for file in list(path.glob("*")) or [path]]


def _import_cmdstanpy_alone() -> None:
    """Hide xarray from cmdstanpy, which imports it for a method that no command calls."""
    if "xarray" not in sys.modules:
        sys.modules["xarray"] = None  # type: ignore[assignment]
        try:
            import_module("stanal.engine.runs")
        finally:
            del sys.modules["xarray"]


def read(context: click.Context, _: click.Parameter, given: str | None) -> None:
    """Read stanal.toml into click's defaults, as the callback of --config.

    An empty name is none.
    """
    path = Path(NAME if given is None else given)
    if given == "" or (given is None and not path.exists()):
        return
    values = _checked(_parsed(path), path, _init_options(context))
    in_study = context.parent is not None and context.parent.command.name == "study"
    options = {key: p for key, p in _by_key(context.command).items() if key in values}
    options = {key: p for key, p in options.items() if not (in_study and key in _NOT_FOR_STUDIES)}
    context.default_map = {
        str(p.name): _as_default(values[key], p, path) for key, p in options.items()
    }
    context.meta[NAME] = path


def _typed_model(context: click.Context) -> str | None:
    return context.params["model"] if _is_typed(context, "model") else None


def _is_typed(context: click.Context, name: str) -> bool:
    return context.get_parameter_source(name) is ParameterSource.COMMANDLINE


def _needs_other_features(context: click.Context) -> bool:
    """Tell whether a model that was typed cannot read what `init` may have chosen for another."""
    readable = {
        "naive-bayes": ("counts", "plain-counts", "columns"),
        "crf": ("embeddings", "tfidf"),
    }
    features = context.params["features"]
    return features not in readable.get(_typed_model(context) or "", (features,))


def _not_for_a_model(context: click.Context) -> set[str]:
    """Give the file's options that `predict` and `evaluate` leave aside."""
    stored = context.default_map or {}
    return stored.keys() & {"settings", *_SIDE, *(() if _has_its_data(context) else _OF_THE_DATA)}


def formatted(context: click.Context, path: Path, features: str | None) -> bytes:
    """Write the options that were typed, and any features that were chosen, for this file."""
    import tomli_w

    def plain(value: object) -> object:
        if isinstance(value, Path) and not value.is_absolute():
            value = Path(os.path.relpath(value, path.parent))
        if isinstance(value, Path):
            return value.as_posix()
        if isinstance(value, dict):
            return {name: plain(each) for name, each in value.items()}
        if isinstance(value, tuple | list):
            return list(map(plain, value))
        return "None" if value is None else value  # TOML has no such value

    values = {
        key: context.params[str(option.name)]
        for key, option in _init_options(context).items()
        if _is_typed(context, str(option.name))
    }
    values |= {"features": features} if features else {}
    paths = {key: Path(values[key]) for key in values if _names_a_file(key, values[key], Path())}
    return (_HEADER + tomli_w.dumps({k: plain(v) for k, v in (values | paths).items()})).encode()


def _by_key(command: click.Command) -> dict[str, click.Parameter]:
    return {option.opts[0].removeprefix("--"): option for option in command.params}


def _init_options(context: click.Context) -> dict[str, click.Parameter]:
    group = context.find_root().command
    assert isinstance(group, click.Group)
    options = _by_key(group.commands["init"])
    return {key: p for key, p in options.items() if key not in ("config", "verbose")}


def _parsed(path: Path) -> dict[str, Any]:
    from stanal.formats.text import read_text

    try:
        return tomllib.loads(read_text(path, None))
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Put each text in quotes, and write the \\ of a "
            "path as /."
        ) from error


def _checked(
    written: dict[str, Any], path: Path, options: dict[str, click.Parameter]
) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name, value in written.items():
        key = name.replace("_", "-")
        if key not in options:
            near = get_close_matches(key.lower(), options, 1)
            cure = f"Did you mean {near[0]!r}?" if near else f"The keys are {listed(options, 40)}."
            raise InputError(f"{path} has the unknown key {name!r}. {cure}")
        if key in values:
            raise InputError(f"{path} has the key {key!r} twice. Keep one.")
        option, values[key] = options[key], value
        entries = value if isinstance(value, list) and _takes_several(option) else [value]
        try:
            for entry in () if key == "set" and isinstance(value, dict) else entries:
                if isinstance(entry, list | dict):
                    raise click.BadParameter("give one value, and no list or table")
                option.type.convert(str(entry), option, None)
        except click.BadParameter as error:
            raise InputError(
                f"{path}, key {name!r}: {error.message.rstrip('.')}. Mend it."
            ) from error
    return values


def _takes_several(option: click.Parameter) -> bool:
    return option.multiple or option.nargs == -1 or option.name in ("columns", "team")


def _as_default(value: object, option: click.Parameter, path: Path) -> object:
    """Turn a value of the file into what would be typed."""
    key = option.opts[0].removeprefix("--")
    if isinstance(value, dict):
        return [f"{name}={each}" for name, each in value.items()]
    texts = list(map(str, value if isinstance(value, list) else [value]))
    if key in ("classes", "columns", "for") and isinstance(value, list):  # a name may hold a comma
        texts = [",".join('"' + text.replace('"', '""') + '"' for text in texts)]
    if isinstance(option.type, click.Path) or _names_a_file(key, value, path.parent):
        texts = [str(path.parent / Path(text).expanduser()) for text in texts]
    return texts if option.multiple or option.nargs == -1 else texts[0]


def _names_a_file(key: str, value: object, folder: Path) -> bool:
    """Tell whether an option that takes a name or a path has been given a path."""
    if key == "encoder":
        return (folder / str(value)).is_dir()
    return key == "model" and str(value).lower().endswith(".stan")
