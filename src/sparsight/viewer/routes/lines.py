"""Endpoints for line images, the recipe and the velocity."""

from dataclasses import asdict
from math import inf
from typing import Any

import numpy as np
from flask import Flask, Response
from werkzeug.exceptions import BadRequest

from sparsight.gpr.depth.site_fitting import estimate_velocity
from sparsight.recognition.interpretation.serialisation import decode_known_depth
from sparsight.viewer.hyperbola import fit_picked_hyperbola
from sparsight.viewer.line_images import LineImage
from sparsight.viewer.routes.messages import encode_raster, get_box, get_field, get_numbers
from sparsight.viewer.session import ViewerSession


def register_line_routes(app: Flask, session: ViewerSession) -> None:
    """Register the endpoints of this module.

    Parameters
    ----------
    app : flask.Flask
        The application.
    session : ViewerSession
        The state that the endpoints serve.
    """

    def load_image(allow_preview: bool) -> LineImage:
        keep_layers = bool(get_field("keep_layers", bool | None))
        return session.load_image(get_field("line", str), allow_preview, keep_layers)

    @app.post("/api/radargram")
    def render_radargram() -> Response:
        image = load_image(bool(get_field("allow_preview", bool | None)))
        box = get_box() if get_field("box", list | None) else [-inf, inf, -inf, inf]
        axes = session.velocity.compute_vertical_axes(
            get_field("line", str), image.depth_model, image.metadata.n_samples
        )
        return encode_raster(*image.render_region(box), vars(image.metadata) | axes)

    @app.post("/api/recipe")
    def set_recipe() -> dict[str, Any]:
        session.display.set_text(get_field("text", str), save=get_field("save", bool))
        return {}

    @app.post("/api/hyperbola")
    def fit_picks() -> dict[str, Any]:
        along_m = get_numbers("along_m")
        times_ns, model = get_numbers("times_ns", len(along_m)), load_image(True).depth_model
        antenna_m = (model.antenna_separation_m or 0, model.antenna_height_m) if model else (0, 0)
        return asdict(fit_picked_hyperbola(along_m, times_ns, *antenna_m))

    @app.post("/api/velocity/estimate")
    def estimate_line_velocity() -> dict[str, Any]:
        source = session.catalogue.get_source(get_field("line", str))
        estimate = estimate_velocity(source.read_quietly(slice(None)))
        return {name: np.asarray(value).tolist() for name, value in asdict(estimate).items()}

    @app.post("/api/velocity")
    def set_velocity() -> dict[str, Any]:
        session.velocity.set_velocity(get_field("velocity_m_per_ns", int | float | None))
        return {}

    @app.post("/api/velocity/snap")
    def snap_pick() -> dict[str, Any]:
        trace, sample = session.velocity.snap_to_reflection(
            get_field("line", str), load_image(True).depth_model, *get_numbers("point", 2)
        )
        return {"trace": trace, "sample": sample}

    @app.post("/api/velocity/known-depths")
    def set_known_depths() -> dict[str, Any]:
        try:
            known_depths = list(map(decode_known_depth, get_field("known_depths", list)))
        except (ValueError, TypeError, KeyError) as error:
            raise BadRequest(f"field 'known_depths' is invalid: {error}") from None
        session.velocity.set_known_depths(known_depths)
        return {}
