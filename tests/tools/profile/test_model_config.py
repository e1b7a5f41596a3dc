import pytest

from warmline.tools.files import Document
from warmline.tools.profile.batching import batching_notes, batching_of
from warmline.tools.profile.format import Batching
from warmline.tools.serving.model_config import parse_model_config

BATCHED = "max_batch_size: 8\ndynamic_batching {}\n"


def parsed(text):
    return parse_model_config(Document("config.pbtxt", text))


def test_every_setting_is_read():
    config, notes = parsed("""max_batch_size: 32 dynamic_batching {
        preferred_batch_size: [16, 8] max_queue_delay_microseconds: 1500
        default_queue_policy { max_queue_size: 100 default_timeout_microseconds: 250000 }
    } instance_group [{ count: 2 gpus: [0] }]""")
    assert batching_of(config) == Batching(
        max_batch_size=32,
        instances=2,
        max_queue_delay_s=0.0015,
        preferred_batch_sizes=(8, 16),
        max_queue_size=100,
        queue_timeout_s=0.25,
    )
    assert notes + batching_notes(config) == []


@pytest.mark.parametrize(
    ("text", "expected", "note"),
    [
        ("max_batch_size: 8", {"max_batch_size": 1, "instances": 1}, "Without dynamic_batching"),
        ("max_batch_size: 0 dynamic_batching {}", {"max_batch_size": 1}, "max_batch_size is 0"),
        (BATCHED + "instance_group { count: 3 }", {"instances": 3}, "One is assumed"),
        (
            BATCHED + "instance_group [{count: 2 gpus: [0, 1, 2]}, {kind: KIND_CPU}, {count: 9 passive: true}]",
            {"instances": 7},
            "counted alike",
        ),
        ('backend: "onnxruntime" instance_group { kind: KIND_CPU }', {"instances": 2}, ""),
        ("instance_group { kind: KIND_MODEL count: 2 }", {"instances": 2}, ""),
        (
            "max_batch_size: 4 sequence_batching { oldest { max_queue_delay_microseconds: 100 } }",
            {"max_batch_size": 4, "max_queue_delay_s": 0.0001},
            "sequence_batching",
        ),
        ("max_batch_size: 4 sequence_batching {}", {"max_batch_size": 4}, "sequence_batching"),
        (BATCHED + "model_transaction_policy { decoupled: True }", {"max_batch_size": 8}, "decoupled"),
        (
            'max_batch_size: 8 ensemble_scheduling { step [{model_name: "a"}, {model_name: "b"}] }',
            {"max_batch_size": None, "instances": None},
            "each of its steps: a, b",
        ),
        (
            "dynamic_batching { default_queue_policy { timeout_action: DELAY default_timeout_microseconds: 9 } }",
            {"queue_timeout_s": None},
            "DELAY",
        ),
        ("dynamic_batching { priority_levels: 2 }", {}, "Priority levels"),
        ("from_the_future { a: [1, 2] b { c: D } }\n" + BATCHED, {"max_batch_size": 8}, "line 1: 'from_the_future'"),
        (
            BATCHED + '# ${x}\ninput { data_type: ${type} dims: [ ${n} ] }\nparameters { key: "k" value { '
            'string_value: "${v}" } }',
            {"max_batch_size": 8},
            "",
        ),
    ],
)
def test_settings_are_taken_as_triton_takes_them(text, expected, note):
    config, notes = parsed(text)
    assert batching_of(config).model_dump(include=set(expected)) == expected
    assert note in " ".join(notes + batching_notes(config))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# nothing", "no settings"),
        (
            "max_batch_size: ${most}\n\ninstance_group { count: ${n} }",
            "lacks values for ${most} (line 1), ${n} (line 3)",
        ),
        (BATCHED + 'instance_group { count: "two" }', "line 3: not a model configuration"),
        (BATCHED + "instance_group { count: 2", "line 3: not a model configuration"),
        (BATCHED + "max_batch_size: 4", "line 3: not a model configuration"),
        ("colour: 3", 'no field named "colour"'),
        ("max_batch_size: -1", "must be 0 or more"),
        ("instance_group { count: 1000 }", "c.pbtxt: the model's instances is 1000"),
        ("a {" * 5000, "not a model configuration"),
        ("#" * 2**20 + "\n", "over the limit of 1 MiB"),
    ],
    ids=lambda text: text[:24],
)
def test_a_fault_is_named(profile, text, message):
    assert message in profile.refusal("c.pbtxt", c_pbtxt=text)
