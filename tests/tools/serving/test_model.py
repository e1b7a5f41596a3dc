"""Only TensorRT's backend has shape tensors, so the server here is a stand-in."""

from types import SimpleNamespace

import pytest

from tests.tools.serving.served import served
from warmline.tools.serving.endpoint import ServingError
from warmline.tools.serving.model import find_model


def server_with(field):
    config = served(f'max_batch_size: 4 input {{ name: "SIZE" data_type: TYPE_INT32 dims: 2 {field} }}').config
    return SimpleNamespace(server=lambda: SimpleNamespace(extensions=["model_configuration"]), config=lambda *_: config)


def test_a_model_with_a_shape_tensor_is_refused():
    assert find_model(server_with(""), "m", "1").inputs[0].dims == (2,)
    with pytest.raises(ServingError, match="'m' takes a shape tensor"):
        find_model(server_with("is_shape_tensor: true"), "m", "1")
