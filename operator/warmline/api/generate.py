"""Write the CRDs and the chart's copies of them. Run from the repository's root."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import yaml

from warmline.api.base import BUDGET_PLURAL, GROUP, PLURAL
from warmline.api.crd import BUDGET, POLICY, Resource, crd_spec

CRD_PATH = Path("crds") / f"{GROUP}_{PLURAL}.yaml"
CHART_CRD_PATH = Path("charts/warmline/templates/crd.yaml")
BUDGET_CRD_PATH = Path("crds") / f"{GROUP}_{BUDGET_PLURAL}.yaml"
CHART_BUDGET_CRD_PATH = Path(f"charts/warmline/templates/crd-{BUDGET_PLURAL}.yaml")

_COMMAND = "python -m warmline.api.generate"
_NOTICE = f"Generated from operator/warmline/api by `{_COMMAND}`. Do not edit."
_HEAD = """\
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
"""
_CHART_METADATA = """\
  labels:
    {{- include "warmline.labels" . | nindent 4 }}
  annotations:
    # Deleting a CRD deletes every object of its kind with it.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false
"""


def generated_files() -> dict[Path, str]:
    return {
        **_crd_files(POLICY, CRD_PATH, CHART_CRD_PATH),
        **_crd_files(BUDGET, BUDGET_CRD_PATH, CHART_BUDGET_CRD_PATH),
    }


def _crd_files(resource: Resource, path: Path, chart_path: Path) -> dict[Path, str]:
    head = f"# {_NOTICE}\n{_HEAD}  name: {resource.crd_name}\n"
    spec = yaml.safe_dump({"spec": crd_spec(resource)}, sort_keys=False, width=120)
    # The copy is a template because Helm never upgrades what is in a chart's own crds/ folder.
    template = head + _CHART_METADATA + spec.replace("{{", '{{ "{{" }}')
    return {path: head + spec, chart_path: "{{- if .Values.crds.install }}\n" + template + "{{- end }}\n"}


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog=_COMMAND, description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing, and exit 1 if a file is out of date")
    check = parser.parse_args(arguments).check
    if not CHART_CRD_PATH.parent.is_dir():
        parser.error(f"there is no {CHART_CRD_PATH.parent} here; run this from the repository's root")

    stale = {
        path: text
        for path, text in generated_files().items()
        if not path.is_file() or path.read_text(encoding="utf-8") != text
    }
    for path, text in stale.items():
        if check:
            print(f"{path} does not match the models; run `{_COMMAND}` and commit the result", file=sys.stderr)
        else:
            path.parent.mkdir(exist_ok=True)
            path.write_text(text, encoding="utf-8")
            print(f"wrote {path}")
    return 1 if check and stale else 0


if __name__ == "__main__":
    sys.exit(main())
