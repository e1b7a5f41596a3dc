from pathlib import Path


def test_the_source_root_does_not_hide_the_standard_operator_module():
    root = Path(__file__).parent.parent / "operator"
    assert (root / "warmline").is_dir()
    assert not (root / "__init__.py").exists()


def test_the_core_knows_no_metric_names():
    for path in (Path(__file__).parent.parent / "operator/warmline/core").rglob("*.py"):
        assert not any(prefix in path.read_text() for prefix in ("nv_inference", "DCGM_FI", "Triton")), path
