"""The resources' names, and what all of their models share."""

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

GROUP = "autoscaling.warmline.dev"
VERSION = "v1alpha1"
KIND = "InferenceAutoscaler"
PLURAL = "inferenceautoscalers"
SHORT_NAME = "ias"
BUDGET_KIND = "GPUBudget"
BUDGET_PLURAL = "gpubudgets"


def _field_name(attribute: str) -> str:
    # A duration's attribute carries its unit (`latency_s`); in the resource the value does (`latency: 200ms`).
    return to_camel(attribute.removesuffix("_s")).replace("Gpu", "GPU")


class ApiModel(BaseModel):
    model_config = ConfigDict(
        alias_generator=_field_name,
        validate_by_name=True,
        serialize_by_alias=True,
        use_attribute_docstrings=True,
        validate_default=True,
        allow_inf_nan=False,
        frozen=True,
        extra="forbid",
    )
