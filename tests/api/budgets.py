"""Budgets on which pydantic and the API server must agree."""


def spec(**tenant):
    return {"gpus": 8, "tenants": [tenant]}


def selecting(operator, **fields):
    return spec(namespaceSelector={"matchExpressions": [{"key": "tier", "operator": operator, **fields}]})


GOOD = {
    "names": spec(namespaces=["ml"], priority=-5, maxWarmGPUs=0),
    "all": spec(namespaceSelector={}),
    "labels": spec(namespaceSelector={"matchLabels": {"example.com/tier": "gold"}}),
    "in": selecting("In", values=["gold"]),
    "exists": selecting("Exists"),
    "empty": spec(namespaces=["ml"]) | {"gpus": 0},
}
# With the field that the refusal names.
BAD = {
    "negative": (spec(namespaces=["ml"]) | {"gpus": -1}, "gpus"),
    "fraction": (spec(namespaces=["ml"]) | {"gpus": 1.5}, "gpus"),
    "nobody": ({"gpus": 8, "tenants": []}, "tenants"),
    "too many": ({"gpus": 8, "tenants": [{"namespaces": ["ml"]}] * 65}, "tenants"),
    "neither": (spec(priority=1), "exactly one of namespaces and namespaceSelector"),
    "both": (spec(namespaces=["ml"], namespaceSelector={}), "exactly one of namespaces and namespaceSelector"),
    "wildcard": (spec(namespaces=["ml-*"]), "namespaces"),
    "no values": (selecting("In"), "In and NotIn need values"),
    "idle values": (selecting("Exists", values=["gold"]), "take none"),
    "by policy": (spec(namespaces=["ml"], selector={}), "selector"),
}
