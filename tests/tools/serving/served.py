"""A model's description, without a server."""

from google.protobuf import text_format
from tritonclient.grpc import model_config_pb2

from warmline.tools.serving.model import ServedModel


def served(config: str) -> ServedModel:
    return ServedModel("m", "1", text_format.Parse(config, model_config_pb2.ModelConfig()))
