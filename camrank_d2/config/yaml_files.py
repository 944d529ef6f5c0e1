"""Reading a YAML config and its bases. Nothing in a file can run code."""

from collections import ChainMap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import detectron2
import yaml
from detectron2.config import CfgNode

from ..errors import CamrankError
from .checks import apply_settings, check_config
from .keys import SHIPPED, default_config, is_stock
from .merging import flatten, merge

_ZOO = Path(detectron2.__file__).parent / "model_zoo" / "configs"


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, of which YAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        names = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value in names[:index]:
                raise yaml.MarkedYAMLError(
                    problem=f"{key.value} is given twice", problem_mark=key.start_mark
                )
        return super().construct_mapping(node, deep)


def find_config(name: str | Path, beside: Path = Path()) -> Path:
    """The file at that path, or else our config of that name, or the model zoo's."""
    path = Path(name).expanduser()
    for candidate in (beside / path, SHIPPED / path, SHIPPED.parent / path, _ZOO / path):
        if candidate.is_file():
            return candidate
    shipped = ", ".join(sorted(file.name for file in SHIPPED.glob("[a-z]*.yaml")))
    raise CamrankError(f"{name}: no such config file; give a path, or one of {shipped}")


def load_config(file: str | Path, overrides: Sequence[Any] = ()) -> CfgNode:
    """The defaults, then `file` over its bases, then `overrides` as KEY, VALUE, KEY, VALUE."""
    if len(overrides) % 2:
        raise CamrankError(f"settings come as KEY VALUE pairs; {overrides[-1]} is left over")
    layers = [*_read_files(find_config(file), ())]
    layers.append((dict(zip(overrides[::2], overrides[1::2], strict=True)), "command line"))
    kind = ChainMap(*(values for values, _ in layers[::-1])).get("MODEL.META_ARCHITECTURE")
    cfg = default_config(stock=kind == "GeneralizedRCNN")
    if is_stock(cfg):  # every stock key then means what it does in Detectron2
        for layer in layers:
            merge(cfg, *layer)
        return cfg
    for layer in layers:
        apply_settings(cfg, *layer)
    check_config(cfg)
    return cfg


def _read_files(path: Path, children: tuple[Path, ...]) -> Iterator[tuple[dict[str, Any], str]]:
    """The dotted keys of each base and then of the file, with where they are from."""
    if path.resolve() in children:
        raise CamrankError(f"{path}: it is its own _BASE_; name another file there")
    try:
        tree = yaml.load(path.read_bytes(), _Loader)
    except yaml.reader.ReaderError:
        raise CamrankError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except yaml.MarkedYAMLError as error:
        raise CamrankError(f"{path}, {_explain(error)}") from None
    if not isinstance(tree, dict):
        raise CamrankError(f"{path}: no settings found; write them as `KEY: value` lines")
    bases = tree.pop("_BASE_", [])
    for base in bases if isinstance(bases, list) else [bases]:
        yield from _read_files(find_config(str(base), path.parent), (*children, path.resolve()))
    yield dict(flatten(tree)), str(path)


def _explain(error: yaml.MarkedYAMLError) -> str:
    mark = error.problem_mark
    assert mark is not None
    # It comes with text pasted from a web page, cannot be seen, and trips YAML lines later.
    before, pasted, _ = (mark.buffer or "")[: mark.pointer + 1].partition("\xa0")
    if pasted:
        line = before.count("\n") + 1
        return f"line {line}: a non-breaking space; retype it as a plain space"
    return f"line {mark.line + 1}: {error.problem}; mend the YAML"
