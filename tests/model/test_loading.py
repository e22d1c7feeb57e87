"""Models from files, names and dicts, and back."""

import numpy as np
import pytest

from nlmeval.base.errors import InputError
from nlmeval.model.loading import built_in_models, load_model

NAME = "vancomycin-thomson-2009"


@pytest.mark.parametrize("name", built_in_models())
def test_a_model_survives_a_dict_and_a_file(tmp_path, name):
    model = load_model(name)
    assert (model.argument, model.file) == (name, built_in_models()[name])
    model.save(path := tmp_path / "saved.yaml")
    assert list(tmp_path.iterdir()) == [path]
    saved = load_model(path)
    assert (saved.argument, saved.file, saved.to_yaml()) == (str(path), path, path.read_text("utf-8"))
    copied = load_model(model.to_dict())
    assert (copied.argument, copied.file, copied.document.source) == (None, None, "model")
    assert saved.content_hash == copied.content_hash == model.content_hash
    assert load_model(model) is model


def test_a_dict_is_copied_and_may_hold_numpy_values():
    content = {
        "name": np.str_("m"),
        "covariates": {"WT": {"range": (np.int64(40), 150)}, "AGE": {"range": np.array([1.0, 9.0])}},
        "parameters": {"CL": np.float32(0.1), "V": {"value": np.float64(20), "fixed": np.True_}},
        "structure": {"compartments": np.int32(1)},
        "observations": {"conc": {"prediction": "central / V", "sd": 1}},
    }
    model = load_model(content)
    content["parameters"]["CL"] = 5
    model.to_dict()["parameters"]["CL"] = 6
    assert model.to_dict()["parameters"] == {"CL": 0.1, "V": {"value": 20, "fixed": True}}
    assert "range: [40, 150]" in model.to_yaml()
    assert repr(model) == "<Model 'm': 1 compartment, 2 parameters>"


def test_what_is_not_a_model_is_refused():
    with pytest.raises(InputError, match="type list"):
        load_model([NAME])
    endless = {}
    endless["name"] = endless
    with pytest.raises(InputError, match="contains itself"):
        load_model(endless)
