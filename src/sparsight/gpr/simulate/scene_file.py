"""Reading a scene from TOML. Its tables and keys are the classes and attributes of `scene.py`."""

import re
from collections.abc import Mapping
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Any, get_args, get_type_hints

from sparsight._core.atomic import PathLike
from sparsight._core.errors import InputError
from sparsight._core.text.decoding import read_text
from sparsight._core.text.names import normalise_heading
from sparsight._core.text.toml import parse_toml
from sparsight.gpr.processing.step import suggest_valid_name
from sparsight.gpr.simulate.engines import check_scene
from sparsight.gpr.simulate.scene import Body, Grid, Ground, Layer, Material, Mesh, Radar, Scene

MATERIALS = {"air": Material(1.0), "metal": Material(1.0, 1e7), "water": Material(81.0, 0.01)}
_TOP_LEVEL_KEYS = ("name", "engine", "radar", "grid", "ground", "mesh", "layer", "body")
_FIELD_TO_KEY = {"class_name": "class"}
_CLUTTER_CLASS = "none"
_MAX_FILE_BYTES = 2**22
_MAX_MAGNITUDE, _MIN_MAGNITUDE = 1e12, 1e-12


def read_scene(path: PathLike) -> Scene:
    """Read and validate a TOML scene.

    Parameters
    ----------
    path : path-like
        The file. Its stem is the default name, and the default engine is FDTD.

    Returns
    -------
    Scene
        The scene.

    Notes
    -----
    `name` and `engine` precede the first table. The optional tables ``[radar]``, ``[grid]``,
    ``[ground]``, ``[mesh]``, ``[[layer]]`` and ``[[body]]`` take the attributes of `Radar`, `Grid`,
    `Ground`, `Mesh`, `Layer` and `Body` as keys, with the same defaults. Keys ignore case and
    punctuation, and an unknown key is an error.

    A body's `class_name` is written ``class``, where "none" is unlabelled clutter, and it needs
    `y_m` only on a grid. A material is "air", "metal", "water", or a table such as ``{
    relative_permittivity = 2.9, conductivity_s_per_m = 0 }``. Later bodies overwrite earlier ones,
    so a water-filled pipe is an outer body followed by an inner one of class "none".
    """
    text = read_text(path, _MAX_FILE_BYTES)
    try:
        document = parse_toml(text, "body")
        scene = _parse_scene(_normalise_keys(document, _TOP_LEVEL_KEYS), Path(path).stem)
        check_scene(scene)
    except InputError as error:
        raise InputError(f"{path}: {error}", code=error.code) from None
    return scene


def _parse_scene(document: dict[str, Any], stem: str) -> Scene:
    if not document:
        raise InputError(
            "it describes nothing; add [radar], [grid], [ground] or [[body]].", code="empty-scene"
        )
    name = _parse_text(document.get("name", stem), "name")
    if re.search(r'[\\/:*?"<>|]|^\.', name) or len(name.encode(errors="replace")) > 200:
        raise InputError(
            f'{name!r:.60} cannot start a file name; set name = "field".', code="invalid-scene-name"
        )
    grid = _parse_table(Grid, document.get("grid", {}), "[grid]")
    layers = [_parse_table(Layer, *entry) for entry in _list_tables(document, "layer")]
    body_defaults = {"y_m": grid.first_y_m} if grid.n_lines == 1 else {}
    return Scene(
        [
            _parse_table(Body, table, location, **body_defaults)
            for table, location in _list_tables(document, "body")
        ],
        _parse_table(Ground, document.get("ground", {}), "[ground]", layers=layers),
        _parse_table(Radar, document.get("radar", {}), "[radar]"),
        grid,
        name,
        _parse_text(document.get("engine", "fdtd"), "engine").lower(),
        _parse_table(Mesh, document.get("mesh", {}), "[mesh]"),
    )


def _list_tables(document: dict[str, Any], key: str) -> list[tuple[Any, str]]:
    tables = document.get(key, [])
    tables = tables if isinstance(tables, list) else [tables]
    return [(table, f"{key} {number}") for number, table in enumerate(tables, start=1)]


def _normalise_keys(table: Mapping[str, Any], keys: Any) -> dict[str, Any]:
    """Respell the table's keys as in `keys`, ignoring case and punctuation."""
    spelling = {normalise_heading(key): key for key in keys}
    normalised = {}
    for raw_key, value in table.items():
        key = spelling.get(normalise_heading(raw_key))
        if key is None:
            raise InputError(
                f"there is no setting {raw_key!r:.60}; {suggest_valid_name(raw_key, list(keys))}.",
                code="unknown-setting",
            )
        if key in normalised:
            raise InputError(
                f"{key} is given twice, spelt differently; keep one.", code="duplicate-setting"
            )
        normalised[key] = value
    return normalised


def _parse_table[Part: (Body, Grid, Ground, Layer, Material, Mesh, Radar)](
    table_class: type[Part], table: Any, location: str, **defaults: Any
) -> Part:
    if not isinstance(table, dict):
        raise InputError(
            f"{location} must be one table of settings, not {table!r:.60}.", code="invalid-setting"
        )
    hints = get_type_hints(table_class)
    settings = {
        _FIELD_TO_KEY.get(f.name, f.name): f for f in fields(table_class) if f.name != "layers"
    }
    try:
        values = dict(defaults)
        for key, value in _normalise_keys(table, settings).items():
            values[settings[key].name] = _parse_value(value, hints[settings[key].name], key)
        missing = [k for k, f in settings.items() if f.default is MISSING and f.name not in values]
        if missing:
            raise InputError(f"{' and '.join(missing)} must be given.", code="missing-setting")
        return table_class(**values)
    except InputError as error:
        raise InputError(
            f"{location}: {str(error).removeprefix(f'{table_class.__name__}.')}", code=error.code
        ) from None


def _parse_value(value: Any, hint: Any, key: str) -> Any:
    if hint is Material:
        if not isinstance(value, str):
            return _parse_table(Material, value, key)
        if normalise_heading(value) not in MATERIALS:
            raise InputError(
                f"{key} {value!r:.60} is unknown; use {', '.join(MATERIALS)}, or a table such as "
                "{ relative_permittivity = 6, conductivity_s_per_m = 0.01 }.",
                code="unknown-material",
            )
        return MATERIALS[normalise_heading(value)]
    if str in get_args(hint):
        name = _parse_text(value, key)
        return None if name.lower() == _CLUTTER_CLASS else name
    if type(value) not in (int, float):
        raise InputError(
            f"{key} must be a number without quotes or a unit, not {value!r:.60}.",
            code="invalid-setting",
        )
    if value != 0 and not _MIN_MAGNITUDE <= abs(value) <= _MAX_MAGNITUDE:
        raise InputError(
            f"{key} cannot be {value!r:.30}; give it in the unit that its name says.",
            code="invalid-setting",
        )
    if hint is int and value != int(value):
        raise InputError(f"{key} must be a whole number, not {value}.", code="invalid-setting")
    return int(value) if hint is int else float(value)


def _parse_text(value: Any, key: str) -> str:
    text = " ".join(value.split()) if isinstance(value, str) else ""
    if not text or re.search(r"[\x00-\x1f\x7f]", text):
        raise InputError(
            f"{key} must be text in quotes, not {value!r:.60}.", code="invalid-setting"
        )
    return text
